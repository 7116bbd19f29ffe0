// Reads what follows a probe's location: its condition and its actions.
#include "base/map_entry.h"
#include "base/names.h"
#include "lang/builtin_names.h"
#include "lang/expression_parser.h"
#include "lang/limits.h"
#include "lang/literals.h"

namespace weft::lang {
namespace {

constexpr std::pair<std::string_view, trace::AggregateKind> kAggregates[] = {
    {"count", trace::AggregateKind::count},
    {"sum", trace::AggregateKind::sum},
    {"min", trace::AggregateKind::min},
    {"max", trace::AggregateKind::max},
    {"hist", trace::AggregateKind::hist},
    {"avg", trace::AggregateKind::avg},
    {"quantiles", trace::AggregateKind::quantiles}};

void visit_parts(const Expression& expression, const std::function<void(const Expression&)>& visit) {
  visit(expression);
  for (const Expression& operand : expression.operands) visit_parts(operand, visit);
}

class BodyParser {
 public:
  BodyParser(TokenStream& tokens, const std::set<std::string>& type_names, ProbeBody& body)
      : tokens_(tokens), type_names_(type_names), body_(body) {}

  Result<void> parse() {
    if (tokens_.accept("if")) body_.condition = WEFT_TRY(expression());
    const bool has_braces = tokens_.accept("{");
    if (has_braces) WEFT_TRY(actions());
    tokens_.accept(";");
    const Token& next = tokens_.peek();
    if (next.kind == Token::Kind::end) return check_builtins();
    if (has_braces) return blame(next.span, error("probe.text_after_end"));
    if (body_.condition) return tokens_.unexpected({"{"});
    return blame(next.span, error("probe.text_after_location"));
  }

 private:
  Result<Expression> expression() { return parse_expression(tokens_, type_names_, body_); }

  [[nodiscard]] Error blame(Span span, Error failure) const {
    return body_.source.blame(span, std::move(failure));
  }

  Result<void> actions() {
    while (!tokens_.accept("}")) {
      if (tokens_.accept(";")) continue;
      if (tokens_.peek().kind == Token::Kind::end) return tokens_.unexpected({"}"});
      if (body_.actions.size() == kMaxActions)
        return blame(tokens_.peek().span, error("probe.too_many_actions", {{"limit", kMaxActions}}));
      body_.actions.push_back(WEFT_TRY(action()));
      if (!tokens_.peek().is(";") && !tokens_.peek().is("}")) return tokens_.unexpected({";", "}"});
    }
    return {};
  }

  Result<Action> action() {
    const Token& verb = tokens_.take();
    if (verb.is("collect")) {
      Action collect{.kind = Action::Kind::collect, .span = verb.span};
      collect.list = WEFT_TRY(list(kMaxValues - collected_));
      collected_ += collect.list.size();
      return collect;
    }
    if (verb.is("set")) return assignment(verb);
    if (verb.is("delete")) return removal(verb);
    if (verb.is("begin")) return span(verb, Action::Kind::begin);
    if (verb.is("end")) return span(verb, Action::Kind::end);
    if (verb.is("print")) return print(verb);
    if (verb.is("stop")) return Action{.kind = Action::Kind::stop, .span = verb.span};
    if (verb.is("snapshot")) return Action{.kind = Action::Kind::snapshot, .span = verb.span};
    NearestNames nearest(verb.text);
    for (const auto& [name, kind] : kAggregates) {
      if (verb.is(name)) return aggregation(verb, kind);
      nearest.consider(name);
    }
    for (const std::string_view name :
         {"collect", "set", "delete", "begin", "end", "print", "stop", "snapshot"})
      nearest.consider(name);
    return blame(verb.span, error("probe.no_such_action", {{"nearest", nearest.names()}}));
  }

  Result<Action> aggregation(const Token& verb, trace::AggregateKind kind) {
    Action action{.kind = Action::Kind::aggregate, .span = verb.span, .aggregate = kind};
    if (kind != trace::AggregateKind::count) action.value = WEFT_TRY(expression());
    if (tokens_.accept("by")) action.list = WEFT_TRY(list(kMaxValues));
    return action;
  }

  Result<Action> with_target(const Token& verb, Action::Kind kind) {
    const Token& variable = tokens_.take();
    if (variable.kind != Token::Kind::dollar) return blame(variable.span, error("probe.set_needs_variable"));
    if (find_builtin(variable.text)) return blame(variable.span, error("probe.set_builtin"));
    Action action{.kind = kind, .span = verb.span, .name = variable.text};
    if (tokens_.accept("[")) {
      action.list = WEFT_TRY(list(kMaxMapKeys));
      WEFT_TRY(tokens_.expect("]"));
    }
    action.target = tokens_.since(variable.span.begin);
    return action;
  }

  Result<Action> assignment(const Token& verb) {
    Action action = WEFT_TRY(with_target(verb, Action::Kind::set));
    if (!tokens_.peek().is("=") && !tokens_.peek().is("+=") && !tokens_.peek().is("-="))
      return tokens_.unexpected({"=", "+=", "-="});
    action.sign = tokens_.take().text;
    action.value = WEFT_TRY(expression());
    return action;
  }

  Result<Action> removal(const Token& verb) {
    Action action = WEFT_TRY(with_target(verb, Action::Kind::remove));
    if (action.list.empty()) return tokens_.unexpected({"["});
    return action;
  }

  Result<Action> span(const Token& verb, Action::Kind kind) {
    const Token& name = tokens_.take();
    if ((name.kind != Token::Kind::name && name.kind != Token::Kind::string) || name.is("by") ||
        name.text.empty())
      return blame(name.span, error("probe.span_needs_name"));
    Action action{.kind = kind, .span = verb.span, .name = name.text, .target = name.span};
    if (tokens_.accept("by")) action.list = WEFT_TRY(list(kMaxMapKeys));
    return action;
  }

  // The expressions are read where they stand in the probe, so that a message can point to them.
  Result<Action> print(const Token& verb) {
    const Token& string = tokens_.take();
    if (string.kind != Token::Kind::string) return blame(string.span, error("probe.print_needs_string"));
    Action action{.kind = Action::Kind::print, .span = verb.span};
    const std::string_view text = std::string_view(body_.source.text).substr(0, string.span.end - 1);
    for (size_t place = string.span.begin + 1; place < text.size();) {
      const size_t brace = std::min(text.find_first_of("{}", place), text.size());
      for (const char letter : unescape(text.substr(place, brace - place)).value_or(""))
        action.name.append(letter == '%' ? 2 : 1, letter);
      if (brace == text.size()) break;
      if (brace + 1 < text.size() && text[brace + 1] == text[brace]) {
        action.name += text[brace];
        place = brace + 2;
        continue;
      }
      const size_t end = text[brace] == '{' ? text.find('}', brace) : std::string_view::npos;
      if (end == std::string_view::npos) return blame({brace, brace + 1}, error("probe.lone_brace"));
      if (action.list.size() == kMaxValues)
        return blame({brace, end}, error("probe.too_many_values", {{"limit", kMaxValues}}));
      TokenStream inner = WEFT_TRY(TokenStream::read(body_.source, brace + 1, end));
      action.list.push_back(WEFT_TRY(parse_expression(inner, type_names_, body_)));
      if (inner.peek().kind != Token::Kind::end) return inner.unexpected({"}"});
      action.name += "%v";
      place = end + 1;
    }
    return action;
  }

  Result<std::vector<Expression>> list(size_t room) {
    std::vector<Expression> expressions;
    do {
      if (expressions.size() == room)
        return blame(tokens_.peek().span,
                     error("probe.too_many_values", {{"limit", room == kMaxMapKeys ? room : kMaxValues}}));
      expressions.push_back(WEFT_TRY(expression()));
    } while (tokens_.accept(","));
    return expressions;
  }

  [[nodiscard]] Result<void> check_builtins() const {
    using Kind = BuiltinName::Kind;
    for (const auto& [name, span] : body_.dollar_names) {
      const std::optional<BuiltinName> builtin = find_builtin(name);
      if (!builtin) continue;
      const auto first_end = std::ranges::find(body_.actions, Action::Kind::end, &Action::kind);
      const bool has_duration =
          body_.at_return || (first_end != body_.actions.end() && first_end->span.begin < span.begin);
      if ((builtin->kind == Kind::retval && !body_.has_result) ||
          (builtin->kind == Kind::duration && !has_duration))
        return blame(span, error("probe.only_at_return"));
      if (body_.at_return && (builtin->kind == Kind::locals || builtin->kind == Kind::rip))
        return blame(span, error("probe.not_at_return"));
    }
    return {};
  }

  TokenStream& tokens_;
  const std::set<std::string>& type_names_;
  ProbeBody& body_;
  size_t collected_ = 0;
};

}  // namespace

void ProbeBody::for_each_expression(const std::function<void(const Expression&)>& visit) const {
  if (condition) visit_parts(*condition, visit);
  for (const Action& action : actions) {
    if (action.value) visit_parts(*action.value, visit);
    for (const Expression& expression : action.list) visit_parts(expression, visit);
  }
}

Result<ProbeBody> parse_body(const Source& source, size_t start, Setting setting,
                             const std::set<std::string>& type_names) {
  ProbeBody body{setting, source, start};
  TokenStream tokens = WEFT_TRY(TokenStream::read(source, start));
  WEFT_TRY(BodyParser(tokens, type_names, body).parse());
  return body;
}

}  // namespace weft::lang

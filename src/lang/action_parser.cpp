// Reads what follows a probe's location: its condition and its actions.
#include "base/names.h"
#include "lang/builtin_names.h"
#include "lang/expression_parser.h"
#include "lang/limits.h"

namespace weft::lang {
namespace {

constexpr std::pair<std::string_view, trace::AggregateKind> kAggregates[] = {
    {"count", trace::AggregateKind::count},
    {"sum", trace::AggregateKind::sum},
    {"min", trace::AggregateKind::min},
    {"max", trace::AggregateKind::max},
    {"hist", trace::AggregateKind::hist}};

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
    if (verb.is("stop")) return Action{.kind = Action::Kind::stop, .span = verb.span};
    if (verb.is("snapshot")) return Action{.kind = Action::Kind::snapshot, .span = verb.span};
    NearestNames nearest(verb.text);
    for (const auto& [name, kind] : kAggregates) {
      if (verb.is(name)) return aggregation(verb, kind);
      nearest.consider(name);
    }
    for (const std::string_view name : {"collect", "set", "stop", "snapshot"}) nearest.consider(name);
    return blame(verb.span, error("probe.no_such_action", {{"nearest", nearest.names()}}));
  }

  Result<Action> aggregation(const Token& verb, trace::AggregateKind kind) {
    Action action{.kind = Action::Kind::aggregate, .span = verb.span, .aggregate = kind};
    if (kind != trace::AggregateKind::count) action.value = WEFT_TRY(expression());
    if (tokens_.accept("by")) action.list = WEFT_TRY(list(kMaxValues));
    return action;
  }

  Result<Action> assignment(const Token& verb) {
    const Token& variable = tokens_.take();
    if (variable.kind != Token::Kind::dollar) return blame(variable.span, error("probe.set_needs_variable"));
    if (find_builtin(variable.text)) return blame(variable.span, error("probe.set_builtin"));
    if (!tokens_.peek().is("=") && !tokens_.peek().is("+=") && !tokens_.peek().is("-="))
      return tokens_.unexpected({"=", "+=", "-="});
    const Token& sign = tokens_.take();
    Action action{.kind = Action::Kind::set, .span = verb.span, .variable = variable.text};
    action.value = WEFT_TRY(expression());
    if (!sign.is("=")) action.value = compound(variable, sign, std::move(*action.value));
    return action;
  }

  // `+=` and `-=` are operators that give the new value.
  [[nodiscard]] Expression compound(const Token& variable, const Token& sign, Expression amount) const {
    Expression sum{.kind = Expression::Kind::binary,
                   .span = tokens_.since(variable.span.begin),
                   .focus = sign.span,
                   .text = sign.text,
                   .height = amount.height + 1};
    sum.operands.push_back({.kind = Expression::Kind::dollar,
                            .span = variable.span,
                            .focus = variable.span,
                            .text = variable.text});
    sum.operands.push_back(std::move(amount));
    return sum;
  }

  Result<std::vector<Expression>> list(size_t room) {
    std::vector<Expression> expressions;
    do {
      if (expressions.size() == room)
        return blame(tokens_.peek().span, error("probe.too_many_values", {{"limit", kMaxValues}}));
      expressions.push_back(WEFT_TRY(expression()));
    } while (tokens_.accept(","));
    return expressions;
  }

  [[nodiscard]] Result<void> check_builtins() const {
    using Kind = BuiltinName::Kind;
    for (const auto& [name, span] : body_.dollar_names) {
      const std::optional<BuiltinName> builtin = find_builtin(name);
      if (!builtin) continue;
      if (!body_.at_return && (builtin->kind == Kind::retval || builtin->kind == Kind::duration))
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

Result<ProbeBody> parse_body(const Source& source, size_t start, bool at_return,
                             const std::set<std::string>& type_names) {
  ProbeBody body{.source = source, .start = start, .at_return = at_return};
  TokenStream tokens = WEFT_TRY(TokenStream::read(source, start));
  WEFT_TRY(BodyParser(tokens, type_names, body).parse());
  return body;
}

}  // namespace weft::lang

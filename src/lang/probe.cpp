#include "lang/probe.h"

#include <algorithm>
#include <cctype>

#include "lang/builtin_names.h"
#include "lang/callers.h"
#include "lang/expression_parser.h"
#include "lang/limits.h"
#include "lang/location_parser.h"
#include "lang/syntax.h"

namespace weft::lang {
namespace {

Result<void> check_text(const Source& source) {
  if (source.text.size() <= kMaxProbeLength) return source.check_characters();
  constexpr size_t kShown = 60;
  const Source start{source.text.substr(0, kShown), source.path, source.first_line};
  return start.blame({0, 1},
                     error("probe.too_long", {{"length", source.text.size()}, {"limit", kMaxProbeLength}}));
}

bool is_only_bookkeeping(const Action& action) {
  return action.kind == Action::Kind::end || action.kind == Action::Kind::remove;
}

ProbeNeeds needs_of(const ProbeBody& body) {
  using Kind = Action::Kind;
  ProbeNeeds needs{.events = body.actions.empty() || body.has(Kind::collect) || body.has(Kind::snapshot) ||
                             body.has(Kind::print) || body.records_spans,
                   .callers = names_compared_with_caller(body)};
  for (const Action& action : body.actions) {
    const bool has_keys = !action.list.empty();
    needs.keyed_tables |=
        action.kind == Kind::aggregate && (has_keys || action.aggregate == trace::AggregateKind::quantiles);
  }
  needs.callers.insert(needs.callers.end(), body.enclosing_functions.begin(), body.enclosing_functions.end());
  needs.stacks = needs.symbols = !body.enclosing_functions.empty();
  for (const auto& [name, span] : body.dollar_names) {
    const std::optional<BuiltinName> builtin = find_builtin(name);
    needs.stacks |= builtin && builtin->kind == BuiltinName::Kind::stack;
    needs.thread_names |= name == "comm";
    needs.kernel_facts |= builtin && builtin->kind == BuiltinName::Kind::kernel_counter;
    needs.symbols |= needs.stacks || (builtin && builtin->kind == BuiltinName::Kind::caller);
  }
  return needs;
}

// There is no result, and the registers are the unwinder's.
Result<void> check_names_at_unwind(const ProbeBody& body) {
  using Kind = BuiltinName::Kind;
  for (const auto& [name, span] : body.dollar_names) {
    const std::optional<BuiltinName> builtin = find_builtin(name);
    const bool is_register = builtin && (builtin->kind == Kind::reg || builtin->kind == Kind::eflags ||
                                         builtin->kind == Kind::regs);
    const bool is_at_entry = body.source.text.substr(span.end).starts_with("@entry");
    if ((builtin && builtin->kind == Kind::retval) || (is_register && !is_at_entry))
      return body.source.blame(span, error("probe.not_at_unwind"));
  }
  return {};
}

Result<std::shared_ptr<const ProbeBody>> parse_watched(const Source& source, const Location& location) {
  ProbeBody watched{{}, source};
  TokenStream tokens =
      WEFT_TRY(TokenStream::read(source, location.text.size() - location.name.size(), location.text.size()));
  watched.condition = WEFT_TRY(parse_expression(tokens, {}, watched));
  if (tokens.peek().kind != Token::Kind::end) return tokens.unexpected({"if", "{"});
  if (!watched.dollar_names.empty() || !watched.enclosing_functions.empty())
    return source.blame(watched.condition->span, error("probe.no_address"));
  return std::make_shared<const ProbeBody>(std::move(watched));
}

Result<Probe> parse_source(const Source& source) {
  WEFT_TRY(check_text(source));
  Location location = WEFT_TRY(parse_leading_location(source));
  const bool is_watch = location.kind == Location::Kind::watch;
  const Setting setting{.realm = location.is_in_kernel() ? Realm::kernel
                                 : is_watch              ? Realm::watch
                                                         : Realm::process,
                        .at_return = location.at_return,
                        .at_unwind = location.at_unwind,
                        .has_result = location.at_return ||
                                      (location.is_system_call() && location.name.starts_with("sys_exit"))};
  ProbeBody body = WEFT_TRY(parse_body(source, location.text.size(), setting, {}));
  body.records_spans = body.has(Action::Kind::end) && std::ranges::all_of(body.actions, is_only_bookkeeping);
  if (body.at_unwind) WEFT_TRY(check_names_at_unwind(body));
  if (location.is_in_kernel() && needs_of(body).kernel_facts) {
    return error("probe.facts_in_kernel", {{"location", location.text}});
  }
  Probe probe{.text = source.spelling({0, source.text.size()}),
              .location = std::move(location),
              .needs = needs_of(body)};
  probe.body = std::make_shared<const ProbeBody>(std::move(body));
  if (!is_watch) return probe;
  probe.watched = WEFT_TRY(parse_watched(source, probe.location));
  probe.needs = {.events = probe.needs.events, .symbols = true};
  return probe;
}

// The place after the character, or the whole quoted text, at `place`. An unclosed quote takes its line.
size_t step_over(std::string_view text, size_t place) {
  const bool is_digit_separator =
      text[place] == '\'' && place > 0 && std::isxdigit(text[place - 1] & 0xff) != 0;
  if ((text[place] != '"' && text[place] != '\'') || is_digit_separator) return place + 1;
  const size_t end = end_of_quoted(text, place);
  return end != std::string_view::npos ? end : std::min(text.size(), text.find('\n', place));
}

std::string with_plain_line_ends(std::string_view content) {
  std::string text;
  for (size_t place = 0; place < content.size(); place++)
    if (!content.substr(place).starts_with("\r\n")) text += content[place] == '\r' ? '\n' : content[place];
  return text;
}

std::string without_comments(std::string_view text) {
  std::string kept;
  for (size_t place = 0; place < text.size();) {
    const bool is_comment = text[place] == '#';
    const size_t end = is_comment ? text.find('\n', place) : step_over(text, place);
    if (!is_comment) kept += text.substr(place, end - place);
    place = end;
  }
  return kept;
}

// No probe starts with `{` or `if`, so a line that does belongs to the probe above it.
bool continues_probe(std::string_view line) {
  return line.starts_with('{') || line.starts_with("if ") || line.starts_with("if\t") ||
         line.starts_with("if(");
}

size_t end_of_probe(std::string_view text, size_t place) {
  bool in_braces = false;
  while (place < text.size()) {
    if (text[place] == '}') return place + 1;
    in_braces |= text[place] == '{';
    if (text[place] != '\n' || in_braces) {
      place = step_over(text, place);
      continue;
    }
    const size_t next = text.find_first_not_of(kBlanks, place);
    if (next == std::string_view::npos || !continues_probe(text.substr(next))) return place;
    place = next;
  }
  return text.size();
}

}  // namespace

Result<Location> parse_location(std::string_view text) {
  const Source source{std::string(trim(text))};
  WEFT_TRY(check_text(source));
  Location location = WEFT_TRY(parse_leading_location(source));
  if (location.text.size() == source.text.size()) return location;
  return source.blame({location.text.size(), source.text.size()}, error("probe.bad_location"));
}

Result<Probe> parse_probe(std::string_view text) { return parse_source({std::string(trim(text))}); }

void keep_spans(Probe& probe) {
  if (!probe.body->has(Action::Kind::end)) return;
  ProbeBody body = *probe.body;
  body.records_spans = probe.needs.events = true;
  probe.body = std::make_shared<const ProbeBody>(std::move(body));
}

Probe built_in_probe(Location location, ProbeNeeds needs) {
  std::string text = location.text;
  return {std::move(text),  std::move(location),
          std::move(needs), std::make_shared<const ProbeBody>(),
          nullptr,          true};
}

Result<std::vector<Probe>> parse_probe_file(std::string_view content, std::string_view path) {
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff") ||
      content.find('\0') != std::string_view::npos)
    return error("probe.file_not_utf8", {{"path", path}});
  if (content.starts_with("\ufeff")) content.remove_prefix(3);
  const std::string cleaned = without_comments(with_plain_line_ends(content));
  const std::string_view text = cleaned;
  const std::string between_probes = std::string(kBlanks) + ";";
  std::vector<Probe> probes;
  uint32_t line = 1;
  size_t counted_to = 0;
  for (size_t begin = text.find_first_not_of(between_probes); begin != std::string_view::npos;) {
    if (probes.size() == kMaxProbes) return error("probe.too_many_probes", {{"limit", kMaxProbes}});
    line += static_cast<uint32_t>(std::ranges::count(text.substr(counted_to, begin - counted_to), '\n'));
    counted_to = begin;
    const size_t end = end_of_probe(text, begin);
    const Source source{std::string(trim(text.substr(begin, end - begin))), std::string(path), line};
    probes.push_back(WEFT_TRY(parse_source(source)));
    begin = text.find_first_not_of(between_probes, end);
  }
  if (probes.empty()) return error("probe.file_empty", {{"path", path}});
  return probes;
}

}  // namespace weft::lang

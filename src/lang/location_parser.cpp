#include "lang/location_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/names.h"
#include "lang/literals.h"
#include "symbols/function_names.h"

namespace weft::lang {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr char kHidden = '_';

// The end of a C++ operator's symbol that starts at `place`, or `place`. A + before a digit is an offset's.
size_t end_of_operator(std::string_view text, size_t place) {
  if (!text.substr(0, place).ends_with("operator")) return place;
  if (text.substr(place).starts_with('!') && !text.substr(place).starts_with("!=") &&
      !text.substr(0, place).ends_with("::operator"))
    return place;
  size_t end = std::min(text.size(), text.find_first_not_of("<>=!+-", place));
  if (end > place && end < text.size() && text[end - 1] == '+' &&
      std::isdigit(static_cast<unsigned char>(text[end])) != 0)
    end--;
  return end;
}

// A name as c++filt prints it can have blanks outside its brackets. 0 if the probe does not begin with one.
size_t end_of_signature(std::string_view text) {
  std::string_view head = text.substr(0, text.find_first_of("{;\n\""));
  for (const std::string_view word : {" if ", " if(", "\tif", ":return", ":unwind"})
    head = head.substr(0, head.find(word));
  head = head.substr(0, head.find_last_not_of(kBlanks) + 1);
  return symbols::ends_with_parameters(head) && head.find(" (") == kNone ? head.size() : 0;
}

// The location's text, with all that cannot separate its parts hidden: whatever is in quotes or brackets,
// `::`, and the symbols of operators.
Result<std::string> outline_of(const Source& source) {
  const std::string_view text = source.text;
  std::string outline;
  std::vector<size_t> open_brackets;
  const size_t signature_end = end_of_signature(text);
  while (outline.size() < text.size()) {
    const size_t place = outline.size();
    const char letter = text[place];
    size_t hidden_end = text.substr(place).starts_with("::") ? place + 2 : end_of_operator(text, place);
    if (letter == '"') hidden_end = end_of_quoted(text, place);
    if (hidden_end == kNone) return source.blame({place, kNone}, error("probe.unclosed_quote"));
    if (hidden_end > place) {
      outline.resize(hidden_end, kHidden);
      continue;
    }
    if (letter == '{' || letter == '\n') break;
    if (open_brackets.empty() && (letter == ';' || kBlanks.find(letter) != kNone) && place >= signature_end)
      break;
    outline += open_brackets.empty() ? letter : kHidden;
    if (letter == '<' || letter == '(' || letter == '[') open_brackets.push_back(place);
    if ((letter == '>' || letter == ')' || letter == ']') && !open_brackets.empty()) open_brackets.pop_back();
  }
  if (open_brackets.empty()) return outline;
  return source.blame({open_brackets.back(), open_brackets.back() + 1}, error("probe.unclosed_bracket"));
}

// `watch:return` and `watch:12` are about a function and a file of that name.
std::optional<Location> leading_watch(std::string_view text) {
  constexpr std::string_view kPrefix = "watch:";
  if (!text.starts_with(kPrefix)) return std::nullopt;
  text = text.substr(0, text.find_first_of("{;\n"));
  for (const std::string_view word : {" if ", " if(", "\tif"}) text = text.substr(0, text.find(word));
  text = trim(text);
  const std::string_view rest = text.substr(kPrefix.size());
  const bool is_scope = rest.starts_with(':') && !rest.starts_with("::");
  if (rest.empty() || is_scope || rest == "return" || rest == "unwind" || parse_digits(rest, 10))
    return std::nullopt;
  return Location{.kind = Location::Kind::watch, .text = std::string(text), .name = std::string(rest)};
}

class LocationParser {
 public:
  LocationParser(const Source& source, std::string outline) : source_(source), outline_(std::move(outline)) {}

  Result<Location> parse() {
    Span rest{0, outline_.size()};
    location_.text = text_of(rest);
    if (outline_.empty() || location_.text == "if") return source_.blame(rest, error("probe.no_location"));
    const size_t bang = outline_.rfind('!');
    if (const size_t separator = bang != kNone ? bang : outline_.rfind('@'); separator != kNone) {
      location_.module = WEFT_TRY(name_in({0, separator}));
      rest.begin = separator + 1;
    }
    WEFT_TRY(parse_parts(split_at_colons(rest)));
    return location_;
  }

 private:
  [[nodiscard]] std::string_view text_of(Span span) const {
    return std::string_view(source_.text).substr(span.begin, span.end - span.begin);
  }

  [[nodiscard]] std::vector<Span> split_at_colons(Span rest) const {
    std::vector<Span> parts;
    for (size_t colon = 0; (colon = outline_.find(':', rest.begin)) != kNone; rest.begin = colon + 1)
      parts.push_back({rest.begin, colon});
    parts.push_back(rest);
    return parts;
  }

  [[nodiscard]] Error malformed(Span span) const { return source_.blame(span, error("probe.bad_location")); }

  // Without its quotes.
  [[nodiscard]] Result<std::string> name_in(Span span) const {
    const std::string_view text = text_of(span);
    std::string name;
    for (size_t place = 0; place < text.size(); place++) {
      const bool is_escape = text.substr(place).starts_with("\\\"") || text.substr(place).starts_with("\\\\");
      if (is_escape || text[place] != '"') name += text[is_escape ? ++place : place];
    }
    if (name.empty()) return malformed(span);
    return name;
  }

  Result<void> set_name(Location::Kind kind, Span span) {
    location_.kind = kind;
    location_.name = WEFT_TRY(name_in(span));
    location_.quoted = text_of(span).find('"') != kNone;
    return {};
  }

  Result<void> parse_parts(std::vector<Span> parts) {
    const std::string_view first = text_of(parts[0]);
    if (parts.size() > 1 && (first == "usdt" || first == "tracepoint")) {
      if (parts.size() != 3) return malformed({parts[0].begin, parts.back().end});
      location_.provider = WEFT_TRY(name_in(parts[1]));
      return set_name(first == "usdt" ? Location::Kind::usdt : Location::Kind::tracepoint, parts[2]);
    }
    const bool in_kernel = parts.size() > 1 && first == "kernel" && text_of(parts[1]) != "return" &&
                           text_of(parts[1]) != "unwind";
    if (in_kernel) parts.erase(parts.begin());
    if (parts.size() > 2) return malformed(parts[2]);
    WEFT_TRY(parts.size() == 2 ? parse_line_or_return(parts[0], parts[1]) : parse_code(parts[0]));
    if (!in_kernel) return {};
    if (location_.kind == Location::Kind::line || location_.kind == Location::Kind::address ||
        location_.at_unwind)
      return malformed(parts.back());
    location_.kind = Location::Kind::kernel;
    return {};
  }

  Result<void> parse_line_or_return(Span name, Span suffix) {
    if (text_of(suffix) == "return" || text_of(suffix) == "unwind") {
      location_.at_return = true;
      location_.at_unwind = text_of(suffix) == "unwind";
      return set_name(Location::Kind::function_return, name);
    }
    const std::optional<uint64_t> line = parse_digits(text_of(suffix), 10);
    if (!line || *line == 0 || *line > UINT32_MAX) return source_.blame(suffix, error("probe.bad_line"));
    location_.line = static_cast<uint32_t>(*line);
    return set_name(Location::Kind::line, name);
  }

  Result<void> parse_code(Span span) {
    const std::string_view text = text_of(span);
    const bool starts_like_address =
        text.size() > 1 && text[0] == '*' && std::isdigit(static_cast<unsigned char>(text[1])) != 0;
    if (starts_like_address) {
      const bool has_prefix = has_hex_prefix(text.substr(1));
      if (const std::optional<uint64_t> address = parse_digits(text.substr(has_prefix ? 3 : 1), 16)) {
        location_.kind = Location::Kind::address;
        location_.address = FileAddress(*address);
        return {};
      }
      if (has_prefix) return source_.blame(span, error("probe.bad_address"));
    }
    if (const size_t plus = outline_.rfind('+');
        plus != kNone && plus >= span.begin && !has_wildcard(text_of({plus, span.end}))) {
      const std::string_view digits = text_of({plus + 1, span.end});
      location_.offset =
          has_hex_prefix(digits) ? parse_digits(digits.substr(2), 16) : parse_digits(digits, 10);
      if (!location_.offset) return source_.blame({plus, span.end}, error("probe.bad_offset"));
      span.end = plus;
    }
    return set_name(Location::Kind::function, span);
  }

  static bool has_hex_prefix(std::string_view text) {
    return text.starts_with("0x") || text.starts_with("0X");
  }

  const Source& source_;
  std::string outline_;
  Location location_;
};

}  // namespace

std::string Location::whole_name() const { return offset ? fmt::format("{}+{:#x}", name, *offset) : name; }

Result<Location> parse_leading_location(const Source& source) {
  if (std::optional<Location> watch = leading_watch(source.text)) return *watch;
  std::string outline = WEFT_TRY(outline_of(source));
  return LocationParser(source, std::move(outline)).parse();
}

}  // namespace weft::lang

#include "lang/source.h"

#include <algorithm>

namespace weft::lang {
namespace {

struct Lookalike {
  std::string_view bytes;
  uint32_t code_point;
};

constexpr Lookalike kCurlyQuotes[] = {
    {"\u2018", 0x2018}, {"\u2019", 0x2019}, {"\u201c", 0x201c}, {"\u201d", 0x201d}, {"\u201e", 0x201e}};
constexpr Lookalike kOddSpaces[] = {{"\u00a0", 0xa0},   {"\u2007", 0x2007}, {"\u2009", 0x2009},
                                    {"\u200b", 0x200b}, {"\u202f", 0x202f}, {"\u3000", 0x3000},
                                    {"\ufeff", 0xfeff}};
constexpr Lookalike kDashes[] = {
    {"\u2011", 0x2011}, {"\u2013", 0x2013}, {"\u2014", 0x2014}, {"\u2212", 0x2212}};

Result<void> check_character(const Source& source, size_t place) {
  const std::string_view rest = std::string_view(source.text).substr(place);
  const auto blame = [&](const Lookalike& found, Error failure) {
    failure.fields.emplace_back("code", Hex{found.code_point});
    return source.blame({place, place + found.bytes.size()}, std::move(failure));
  };
  const auto byte = static_cast<unsigned char>(rest.front());
  if (byte < ' ' && kBlanks.find(rest.front()) == std::string_view::npos)
    return blame({rest.substr(0, 1), byte}, error("probe.control_character"));
  if (byte < 0x80) return {};
  for (const Lookalike& quote : kCurlyQuotes)
    if (rest.starts_with(quote.bytes)) return blame(quote, error("probe.curly_quote"));
  for (const Lookalike& space : kOddSpaces)
    if (rest.starts_with(space.bytes)) return blame(space, error("probe.odd_space"));
  for (const Lookalike& dash : kDashes)
    if (rest.starts_with(dash.bytes)) return blame(dash, error("probe.odd_dash"));
  return {};
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

size_t end_of_quoted(std::string_view text, size_t opening) {
  for (size_t place = opening + 1; place < text.size() && text[place] != '\n'; place++) {
    if (text[place] == text[opening]) return place + 1;
    if (text[place] == '\\' && !text.substr(place).starts_with("\\\n")) place++;
  }
  return std::string_view::npos;
}

std::string Source::spelling(Span span) const {
  std::string joined;
  for (std::string_view rest = std::string_view(text).substr(span.begin, span.end - span.begin);
       !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (!joined.empty()) joined += ' ';
    joined += trim(line);
    rest = trim(rest.substr(line.size()));
  }
  return joined;
}

Error Source::blame(Span span, Error failure) const {
  const std::string_view before = std::string_view(text).substr(0, span.begin);
  const size_t line_begin = before.rfind('\n') + 1;
  const size_t line_end = std::min(text.size(), text.find_first_of("\r\n", before.size()));
  const size_t length = std::max(std::min(span.end, line_end), before.size() + 1) - before.size();
  failure.fields.emplace_back(
      "at", Excerpt{text.substr(line_begin, line_end - line_begin),
                    static_cast<uint32_t>(before.size() - line_begin), static_cast<uint32_t>(length)});
  if (!path.empty()) {
    failure.fields.emplace_back("path", path);
    failure.fields.emplace_back("line", first_line + std::ranges::count(before, '\n'));
  }
  return failure;
}

Result<void> Source::check_characters() const {
  for (size_t place = 0; place < text.size();) {
    WEFT_TRY(check_character(*this, place));
    const bool is_quote = text[place] == '"' || text[place] == '\'';
    const size_t end = is_quote ? end_of_quoted(text, place) : std::string_view::npos;
    place = end == std::string_view::npos ? place + 1 : end;
  }
  return {};
}

}  // namespace weft::lang

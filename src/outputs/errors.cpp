#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/explanations.h"

namespace weft::outputs {
namespace {

// How many bytes of a long line are shown on each side of the caret.
constexpr size_t kContextSize = 60;

struct JsonField {
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(const std::string& text) const { return json_string(text); }
  std::string operator()(const std::vector<std::string>& list) const {
    std::string elements;
    for (const std::string& text : list) elements += (elements.empty() ? "" : ",") + json_string(text);
    return "[" + elements + "]";
  }
  std::string operator()(Errno cause) const {
    const char* name = strerrorname_np(cause.number);
    return json_string(name != nullptr ? name : std::to_string(cause.number));
  }
  std::string operator()(Hex number) const { return fmt::format("\"{:#x}\"", number.value); }
  std::string operator()(const Excerpt& excerpt) const {
    return fmt::format(R"({{"text":{},"offset":{},"length":{}}})", json_string(excerpt.text), excerpt.offset,
                       excerpt.length);
  }
};

std::string json_line(const Error& failure, Severity severity) {
  const std::optional<std::string> id = id_of(failure);
  return fmt::format("{{\"type\":\"{}\",\"id\":{},\"name\":{},\"message\":{},\"fields\":{}}}\n",
                     severity == Severity::error ? "error" : "notice", id ? json_string(*id) : "null",
                     json_string(failure.name), json_string(message_of(failure)), json_fields(failure));
}

// Moves `offset` back to the start of its UTF-8 character.
size_t character_start(std::string_view text, size_t offset) {
  for (int step = 0; step < 3 && offset > 0 && offset < text.size() && (text[offset] & 0xc0) == 0x80;
       step++) {
    offset--;
  }
  return std::min(offset, text.size());
}

// A tab becomes a space, whose width is known.
std::string shown(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '\t', ' ');
  return escape_for_terminal(spaced);
}

std::string caret_lines(const Excerpt& excerpt) {
  std::string_view line = excerpt.text;
  const size_t offset = std::min<size_t>(excerpt.offset, line.size());
  const size_t line_start = line.substr(0, offset).rfind('\n') + 1;
  line = line.substr(line_start, line.find('\n', offset) - line_start);
  if (line.ends_with('\r')) line.remove_suffix(1);

  const size_t caret = character_start(line, offset - line_start);
  const size_t begin = character_start(line, caret - std::min(caret, kContextSize));
  const size_t end = character_start(line, caret + kContextSize);
  const size_t marked_end = std::clamp(character_start(line, caret + excerpt.length), caret, end);
  const std::string before = (begin > 0 ? "..." : "") + shown(line.substr(begin, caret - begin));
  const size_t marked_width =
      std::max<size_t>(display_width(shown(line.substr(caret, marked_end - caret))), 1);
  return fmt::format("    {}{}{}\n    {}^{}\n", before, shown(line.substr(caret, end - caret)),
                     end < line.size() ? "..." : "", std::string(display_width(before), ' '),
                     std::string(marked_width - 1, '~'));
}

}  // namespace

std::string json_fields(const Error& failure) {
  std::string fields;
  for (const ErrorField& field : failure.fields) {
    fields +=
        (fields.empty() ? "" : ",") + json_string(field.name) + ":" + std::visit(JsonField{}, field.value);
  }
  return "{" + fields + "}";
}

std::string format_error(const Error& failure, Format format, Severity severity) {
  if (format == Format::json) return json_line(failure, severity);
  std::string lines = "weft: " + escape_for_terminal(message_of(failure)) + '\n';
  for (const ErrorField& field : failure.fields) {
    if (const auto* excerpt = std::get_if<Excerpt>(&field.value)) lines += caret_lines(*excerpt);
  }
  return lines;
}

}  // namespace weft::outputs

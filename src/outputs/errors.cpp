#include "outputs/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/json_writer.h"

namespace weft::outputs {
namespace {

// How many bytes of a long line are shown on each side of the caret.
constexpr size_t kContextSize = 60;

struct JsonField {
  JsonWriter& json;

  void operator()(const auto& plain) const { json.value(plain); }
  void operator()(Hex number) const { json.hex(number.value); }

  void operator()(Errno cause) const {
    const char* name = strerrorname_np(cause.number);
    json.value(name != nullptr ? name : std::to_string(cause.number));
  }

  void operator()(const Excerpt& excerpt) const {
    json.open_object();
    json.member("text", excerpt.text).member("offset", excerpt.offset).member("length", excerpt.length);
    json.close_object();
  }
};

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

void write_error_fields(JsonWriter& json, const Error& failure) {
  json.key("fields").open_object();
  for (const ErrorField& field : failure.fields) std::visit(JsonField{json.key(field.name)}, field.value);
  json.close_object();
}

void open_error_line(JsonWriter& json, const Error& failure, Severity severity) {
  json.open_line(severity == Severity::error ? "error" : "notice").member("id", id_of(failure));
  json.member("name", failure.name).member("message", message_of(failure));
  write_error_fields(json, failure);
}

void write_exactness(JsonWriter& json, std::span<const Error> doubts) {
  json.member("exact", doubts.empty());
  if (doubts.empty()) return;
  json.key("doubts").objects(
      doubts, [&](const Error& it) { json.member("reason", it.name).member("message", message_of(it)); });
}

std::string doubt_text(const Error& doubt) { return "not exact: " + message_of(doubt); }

std::string format_error(const Error& failure, Format format, Severity severity) {
  if (format == Format::json) {
    JsonWriter json;
    std::string line;
    open_error_line(json, failure, severity);
    json.close_line(line);
    return line;
  }
  std::string lines = "weft: " + escape_for_terminal(message_of(failure)) + '\n';
  for (const ErrorField& field : failure.fields) {
    if (const auto* excerpt = std::get_if<Excerpt>(&field.value)) lines += caret_lines(*excerpt);
  }
  return lines;
}

}  // namespace weft::outputs

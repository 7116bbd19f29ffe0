// Errors, notices and doubts as text or as JSON.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "error/error.h"

namespace weft::outputs {

class JsonWriter;

enum class Format : uint8_t { text, json };
enum class Severity : uint8_t { error, notice };

// Whole lines, safe for a terminal: "weft: ..." with a caret under an excerpt, or one JSON line.
std::string format_error(const Error& failure, Format format, Severity severity = Severity::error);
// That line, still open for more members.
void open_error_line(JsonWriter& json, const Error& failure, Severity severity = Severity::error);
// The member `fields`.
void write_error_fields(JsonWriter& json, const Error& failure);

inline std::span<const Error> none_or_one(const std::optional<Error>& doubt) {
  return doubt ? std::span(&*doubt, 1) : std::span<const Error>();
}

// The member `exact`, and with it `doubts` if there are any.
void write_exactness(JsonWriter& json, std::span<const Error> doubts);
// "not exact: " and the doubt's words, not yet escaped.
std::string doubt_text(const Error& doubt);

}  // namespace weft::outputs

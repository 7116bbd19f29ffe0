// A printf format, taken apart. It comes from a binary or a trace file, so it may be any bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::trace {

struct Conversion {
  // A width or a precision: a number, or the place of the value that gives it.
  struct Amount {
    size_t number = 0;
    bool is_in_value = false;
  };

  char letter = 'd';
  size_t value = 0;  // its place among the values
  std::string flags;
  std::optional<Amount> width;
  std::optional<Amount> precision;
  size_t integer_size = sizeof(int);
};

struct FormatPart {
  std::string text;
  std::optional<Conversion> conversion;  // follows the text
};

// %v is weft's own, for a value of any type. What is no conversion of a value, such as %m, stays text.
std::vector<FormatPart> parse_message_format(std::string_view format);

}  // namespace weft::trace

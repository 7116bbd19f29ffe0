// The text of one probe, and errors that point into it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "error/result.h"

namespace weft::lang {

constexpr std::string_view kBlanks = " \t\r\n\f\v";

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

struct Source {
  std::string text;
  std::string path;  // empty unless the probe is from a file
  uint32_t first_line = 1;

  // The text as typed, on one line.
  [[nodiscard]] std::string spelling(Span span) const;
  // Adds the fields "at", and for a file "path" and "line".
  [[nodiscard]] Error blame(Span span, Error failure) const;
  // Refuses control characters, and what word processors put in place of quotes, spaces and dashes.
  [[nodiscard]] Result<void> check_characters() const;
};

std::string_view trim(std::string_view text);
// The place after the quoted text that starts at `opening`; npos if its line ends first.
size_t end_of_quoted(std::string_view text, size_t opening);

}  // namespace weft::lang

// What `weft explain` prints: an error's name, meaning and remedy.
#pragma once

#include <optional>

#include "outputs/errors.h"

namespace weft::outputs {

struct Explanation {
  Error error;  // without fields, unless it is from a log
  std::string id;
  std::string source;
  std::string meaning;
  std::string remedy;
  // In a log: the failure that it is a cause of, from 1, and when that was logged.
  std::optional<uint64_t> failure;
  uint64_t unix_seconds = 0;
};

// Whole lines. As a row of a list, text has only the name and the meaning.
std::string format_explanation(const Explanation& explanation, Format format, bool as_row = false);

}  // namespace weft::outputs

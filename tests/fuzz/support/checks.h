// What targets demand beyond the absence of crashes.
#pragma once

#include <string_view>
#include <utility>

#include "error/result.h"
#include "outputs/errors.h"

namespace weft::fuzz {

// Aborts unless it holds.
void require(bool holds, std::string_view what);

// For what cannot fail, whatever the input is.
template <typename T>
T must(Result<T> result) {
  require(static_cast<bool>(result), result ? "" : result.error().name);
  return take_value(result);
}

// Text has nothing that a terminal obeys, and each line of JSON is an object.
void check_output(std::string_view output, outputs::Format format);
// It has words, and prints well.
void check_error(const Error& failure);

}  // namespace weft::fuzz

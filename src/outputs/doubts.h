// How every output says that a count may differ from the source's.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "error/error.h"

namespace weft::outputs {

inline std::span<const Error> none_or_one(const std::optional<Error>& doubt) {
  return doubt ? std::span(&*doubt, 1) : std::span<const Error>();
}

// The key `exact`, and with it `doubts` if there are any.
std::string exactness_keys(std::span<const Error> doubts);

// "not exact: " and the doubt's words, not yet escaped.
std::string doubt_text(const Error& doubt);

}  // namespace weft::outputs

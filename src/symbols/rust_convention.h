// How rustc passes what C has no rule for. It promises nothing, so this covers only what has been so in all
// its releases.
#pragma once

#include <optional>
#include <vector>

#include "trace/type.h"

namespace weft::symbols {

// A part of a value that gets a register of its own.
struct RustScalar {
  uint64_t offset = 0;
  uint64_t size = 0;
  bool is_float = false;
  bool is_flag = false;  // only its lowest bit is passed
};

// One or two, in the order of memory. Nothing if the value is passed in another way, or may be.
std::optional<std::vector<RustScalar>> rust_scalars_of(const trace::Type& type);
// It is too large for registers, so it goes by its address.
bool is_passed_indirectly_in_rust(const trace::Type& type);
// No `extern "C"` function would take it, so C's rules cannot be meant.
bool is_only_for_rust(const trace::Type& type);

}  // namespace weft::symbols

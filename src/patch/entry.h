// How a site may be entered.
#pragma once

#include <cstdint>

namespace weft::patch {

// A trap needs the keeper: without it, the next hit kills the target. Where probes share a site, the last of
// these that any of them has counts.
enum class Entry : uint8_t {
  jump,  // of any kind, or not at all
  any,   // by a trap where no jump fits
  trap,  // for tests and comparisons
};

}  // namespace weft::patch

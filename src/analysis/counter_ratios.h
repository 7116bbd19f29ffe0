// What follows from the counts of `weft stat`.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "trace/items.h"

namespace weft::analysis {

// Scaled up if the event had a counter for only part of the time. Nothing if it never had one.
std::optional<uint64_t> estimated_count(const trace::Counter& counter);

struct CounterRatio {
  double value = 0;
  std::string_view unit;
};

// The usual one for the event, if `all` have what it needs.
std::optional<CounterRatio> ratio_of(const trace::Counter& counter, std::span<const trace::Counter> all);

}  // namespace weft::analysis

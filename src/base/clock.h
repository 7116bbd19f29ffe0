#pragma once

#include <cstdint>

namespace weft {

// The time-stamp counter and CLOCK_MONOTONIC at one moment.
struct ClockSample {
  uint64_t ticks = 0;
  uint64_t nanoseconds = 0;
};

// Fenced: later loads do not start before it.
uint64_t read_ticks();
uint64_t monotonic_ns();
ClockSample sample_clocks();

}  // namespace weft

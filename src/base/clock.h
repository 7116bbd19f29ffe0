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
// CLOCK_MONOTONIC as BPF and perf events read it: without the offset of a time namespace.
uint64_t monotonic_ns();
// What this process's time namespace adds to that.
int64_t time_namespace_offset_ns();
ClockSample sample_clocks();

// WEFT_TEST_CLOCK_STEP, a power of two up to 4,096, or else 1.
uint32_t clock_step_for_tests();

}  // namespace weft

#include "base/clock.h"

#include <ctime>

namespace weft {

uint64_t read_ticks() {
  __builtin_ia32_lfence();
  const uint64_t ticks = __builtin_ia32_rdtsc();
  __builtin_ia32_lfence();
  return ticks;
}

uint64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

// An interrupt can fall between the two reads, so the tightest of several tries is kept.
ClockSample sample_clocks() {
  ClockSample best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 8; attempt++) {
    const uint64_t before = read_ticks();
    const uint64_t nanoseconds = monotonic_ns();
    const uint64_t width = read_ticks() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + width / 2, nanoseconds};
  }
  return best;
}

}  // namespace weft

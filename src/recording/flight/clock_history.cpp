#include "recording/flight/clock_history.h"

#include <utility>

namespace weft::recording::flight {
namespace {

constexpr uint64_t kClockStepNs = 10'000'000;
constexpr size_t kMostClockSamples = 2048;
// Leaves some 900 of them after a century.
constexpr uint64_t kStepsPerAge = 32;

}  // namespace

void ClockHistory::sample() {
  if (monotonic_ns() - samples_.back().nanoseconds < kClockStepNs) return;
  const ClockSample now = sample_clocks();
  if (samples_.size() == kMostClockSamples) {
    uint64_t kept_ns = 0;
    std::erase_if(samples_, [&](ClockSample old) {
      const bool is_near = old.nanoseconds - kept_ns < (now.nanoseconds - old.nanoseconds) / kStepsPerAge;
      if (!is_near) kept_ns = old.nanoseconds;
      return is_near;
    });
  }
  samples_.push_back(now);
}

}  // namespace weft::recording::flight

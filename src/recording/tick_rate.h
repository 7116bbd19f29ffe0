// How fast the time-stamp counter runs.
#pragma once

#include <optional>
#include <thread>

#include "base/clock.h"

namespace weft::recording {

inline double ticks_per_ns_between(ClockSample earlier, ClockSample later) {
  return static_cast<double>(later.ticks - earlier.ticks) /
         static_cast<double>(later.nanoseconds - earlier.nanoseconds);
}

class TickRate {
 public:
  [[nodiscard]] ClockSample started() const { return started_; }

  // Measured once, so that a reader can turn the probes' durations back into ticks.
  double ticks_per_ns() {
    // The clocks are read within some 50 ns of each other, so this gives about 20 parts in a million.
    constexpr uint64_t kShortestCalibrationNs = 3'000'000;
    if (measured_) return *measured_;
    const uint64_t elapsed = std::min(monotonic_ns() - started_.nanoseconds, kShortestCalibrationNs);
    std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestCalibrationNs - elapsed));
    return measured_.emplace(ticks_per_ns_between(started_, sample_clocks()));
  }

 private:
  ClockSample started_ = sample_clocks();
  std::optional<double> measured_;
};

}  // namespace weft::recording

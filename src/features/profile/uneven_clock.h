// Takes samples of a clock at uneven intervals, so that no program keeps step with them.
//
// The copies of a perf event that threads and children inherit keep their period for good. So the kernel's
// timer gets a period that is drawn for this recording, a little too short, and samples are dropped at
// random.
#pragma once

#include <cstdint>
#include <random>

namespace weft::profiling {

class UnevenClock {
 public:
  UnevenClock(uint64_t mean_period_ns, uint64_t seed);

  [[nodiscard]] uint64_t mean_period_ns() const { return mean_period_ns_; }
  [[nodiscard]] uint64_t timer_period_ns() const { return timer_period_ns_; }
  // Each sample that is kept stands for the mean period.
  bool keeps_sample() { return random_() % mean_period_ns_ < timer_period_ns_; }
  // How many of that many it would keep.
  [[nodiscard]] uint64_t kept_of(uint64_t samples) const;

 private:
  std::mt19937_64 random_;
  uint64_t mean_period_ns_;
  uint64_t timer_period_ns_;
};

}  // namespace weft::profiling

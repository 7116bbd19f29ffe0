#include "features/profile/uneven_clock.h"

#include <algorithm>
#include <cmath>

namespace weft::profiling {
namespace {

// The kernel's timer fires no more often than this.
constexpr uint64_t kShortestTimerNs = 10'000;
constexpr uint64_t kMillisecondNs = 1'000'000;
constexpr int kMostDraws = 200;

// Whether a few periods make a whole number of turns, so that samples would fall on a few points of a loop.
bool keeps_step(uint64_t period_ns, uint64_t turn_ns) {
  constexpr int kFewPeriods = 24;
  constexpr double kLeastDrift = 0.015;
  const double turns = static_cast<double>(period_ns) / static_cast<double>(turn_ns);
  for (int periods = 1; periods <= kFewPeriods; periods++) {
    if (std::abs(std::remainder(turns * periods, 1)) < kLeastDrift) return true;
  }
  return false;
}

}  // namespace

UnevenClock::UnevenClock(uint64_t mean_period_ns, uint64_t seed)
    : random_(seed), mean_period_ns_(mean_period_ns), timer_period_ns_(mean_period_ns) {
  // A dropped sample has cost the target as much as any.
  std::uniform_int_distribution<uint64_t> draw(mean_period_ns * 89 / 100, mean_period_ns * 96 / 100);
  for (int draws = 0; draws < kMostDraws; draws++) {
    timer_period_ns_ = std::min(std::max(draw(random_), kShortestTimerNs), mean_period_ns);
    if (!keeps_step(timer_period_ns_, mean_period_ns) && !keeps_step(timer_period_ns_, kMillisecondNs)) break;
  }
}

uint64_t UnevenClock::kept_of(uint64_t samples) const {
  return static_cast<uint64_t>(
      std::ceil(static_cast<double>(samples) * static_cast<double>(timer_period_ns_) /
                static_cast<double>(mean_period_ns_)));
}

}  // namespace weft::profiling

#pragma once

#include <span>
#include <vector>

#include "base/clock.h"

namespace weft::recording::flight {

// Clock samples of a recording of any length, in bounded memory: the older, the further apart.
class ClockHistory {
 public:
  void sample();
  [[nodiscard]] std::span<const ClockSample> samples() const { return samples_; }

 private:
  std::vector<ClockSample> samples_{sample_clocks()};
};

}  // namespace weft::recording::flight

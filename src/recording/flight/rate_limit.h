#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::recording::flight {

// Allows a few snapshots at once, and one for each interval in the long run.
class RateLimit {
 public:
  static constexpr uint64_t kBurst = 4;

  explicit RateLimit(uint64_t interval_ns) : interval_ns_(std::min(interval_ns, UINT64_MAX / 16)) {}

  [[nodiscard]] bool allows(uint64_t now_ns) const {
    return paid_off_ns_ <= now_ns + (kBurst - 1) * interval_ns_;
  }
  void take(uint64_t now_ns) { paid_off_ns_ = std::max(paid_off_ns_, now_ns) + interval_ns_; }

 private:
  uint64_t interval_ns_;
  uint64_t paid_off_ns_ = 0;
};

}  // namespace weft::recording::flight

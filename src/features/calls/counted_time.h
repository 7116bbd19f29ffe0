// How long a recording has counted: since its start or its last reset, and without its pauses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace weft::calls {

// All times are ticks.
class CountedTime {
 public:
  void note_process_start(uint64_t now) { origin_ = origin_.value_or(now); }
  void reset(uint64_t now) { origin_ = paused_at_.value_or(now); }

  void set_paused(bool paused, uint64_t now) {
    if (paused_at_ && origin_) *origin_ += now - *paused_at_;
    paused_at_ = paused ? std::optional(now) : std::nullopt;
  }

  [[nodiscard]] uint64_t between(uint64_t process_start, uint64_t now) const {
    const uint64_t end = std::min(now, paused_at_.value_or(now));
    return end - std::min(end, std::max(process_start, origin_.value_or(0)));
  }

 private:
  std::optional<uint64_t> origin_;  // as if there had been no pause
  std::optional<uint64_t> paused_at_;
};

}  // namespace weft::calls

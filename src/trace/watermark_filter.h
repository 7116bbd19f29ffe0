#pragma once

#include <utility>

#include "trace/items.h"

namespace weft::trace {

// Picks the few watermarks that are worth keeping. What it has picked once it picks again, so a printer
// that uses it computes the same times from a recording as from that recording's file.
class WatermarkFilter {
 public:
  void note_events() { has_new_events_ = true; }

  bool keep(const Watermark& watermark) {
    const uint64_t interval = has_new_events_ || last_.ticks < events_end_ ? kBusyNs : kIdleNs;
    if (!watermark.is_urgent && watermark.clock.nanoseconds - last_.clock.nanoseconds < interval)
      return false;
    if (std::exchange(has_new_events_, false)) events_end_ = watermark.clock.ticks;
    last_ = watermark;
    return true;
  }

 private:
  static constexpr uint64_t kBusyNs = 10'000'000;
  static constexpr uint64_t kIdleNs = 1'000'000'000;

  Watermark last_;
  bool has_new_events_ = false;
  uint64_t events_end_ = 0;  // events are still waiting until a watermark reaches these ticks
};

}  // namespace weft::trace

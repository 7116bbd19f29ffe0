// Waits on locks that are not the C library's mutexes, rwlocks and spin locks. They are only counted.
#pragma once

#include "features/locks/lock_area.h"
#include "recording/instrument.h"

namespace weft::locks {

std::vector<recording::SupportWork> other_wait_sites(const recording::LoadedImage& image);

class OtherWaits {
 public:
  void end_thread(const recording::ThreadArea& thread) { ended_ = total_with({&thread, 1}); }
  void reset(std::span<const recording::ThreadArea> live) { at_reset_ = total_with(live); }
  // If there were any, adds a notice and marks the first probe.
  void report(std::span<const recording::ThreadArea> live, trace::Summary& summary) const;

 private:
  [[nodiscard]] layout::OtherWaitCounts total_with(std::span<const recording::ThreadArea> live) const;

  layout::OtherWaitCounts ended_{};
  layout::OtherWaitCounts at_reset_{};
};

}  // namespace weft::locks

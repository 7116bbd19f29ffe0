// Keeps a thread's progress towards its next sample with that thread.
//
// When the kernel switches between a parent and a child that has inherited all of its perf events, it swaps
// their events instead of stopping them. A child that ends soon then takes the parent's timer with it. One
// event that is not inherited prevents that.
#pragma once

#include <map>

#include "base/descriptor.h"
#include "features/profile/capture.h"

namespace weft::profiling {

class OwnTimers {
 public:
  void follow(const Observation& observation);

 private:
  std::map<int32_t, Descriptor> parents_;  // by thread
};

}  // namespace weft::profiling

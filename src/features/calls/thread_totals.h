// Adds up the areas of all threads. Its methods may be called on any thread.
#pragma once

#include <mutex>

#include "features/calls/counted_time.h"
#include "features/calls/open_calls.h"
#include "features/calls/tally.h"

namespace weft::calls {

class ThreadTotals {
 public:
  using Threads = std::span<const recording::ThreadArea>;

  // Until such a thread first hits a probe, it is still in those calls.
  void add_process(uint64_t start_ticks, std::map<int32_t, OpenCalls> waiting_threads);
  // When a call that has been open all along counts as begun.
  [[nodiscard]] uint64_t start_of_open_calls(uint64_t process_start, uint64_t now);

  void end_thread(const recording::ThreadArea& thread, uint64_t ticks);
  void reset(Threads live);
  void set_paused(bool paused, Threads live);
  // In ticks.
  Tally counted(Threads live);

 private:
  struct WaitingThread {
    uint64_t process_start = 0;
    OpenCalls calls;
  };

  [[nodiscard]] Tally so_far(Threads live) const;
  void add_if_still_waiting(Tally& tally, const recording::ThreadArea& thread, uint64_t ticks) const;

  std::mutex mutex_;
  Tally ended_;
  CountedPeriods periods_;
  // Threads that have never hit a probe have no counters, and are timed apart.
  std::map<int32_t, WaitingThread> waiting_;
  Tally ended_waiting_;
  CountedTime time_;
};

}  // namespace weft::calls

// Work of the collector's that must wait until the events from before it was asked for have been delivered.
#pragma once

#include <deque>
#include <functional>

#include "base/clock.h"
#include "error/result.h"

namespace weft::recording {

class TaskQueue {
 public:
  void add(std::function<void()> task, ClockSample asked) { tasks_.push_back({std::move(task), asked}); }

  // `task` is then added at each multiple of the interval from now. Those that a slow output has made it
  // miss are left out.
  void repeat(uint64_t interval_ns, std::function<void()> task);
  void run_due(uint64_t delivered_until_ticks);

  [[nodiscard]] bool is_empty() const { return tasks_.empty(); }
  [[nodiscard]] uint64_t next_repeat_ns() const { return next_repeat_ns_; }

 private:
  struct Task {
    std::function<void()> run;
    ClockSample asked;
  };

  std::deque<Task> tasks_;
  std::function<void()> repeated_;
  uint64_t interval_ns_ = 0;
  uint64_t next_repeat_ns_ = UINT64_MAX;
};

}  // namespace weft::recording

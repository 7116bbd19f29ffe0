#include "recording/collector/task_queue.h"

#include <utility>

namespace weft::recording {
namespace {

// A thread that is stopped in the middle of a record holds the watermark back.
constexpr uint64_t kLongestTaskWaitNs = 500'000'000;

}  // namespace

void TaskQueue::repeat(uint64_t interval_ns, std::function<void()> task) {
  repeated_ = std::move(task);
  interval_ns_ = interval_ns;
  next_repeat_ns_ = monotonic_ns() + interval_ns;
}

void TaskQueue::run_due(uint64_t delivered_until_ticks) {
  if (repeated_ && monotonic_ns() >= next_repeat_ns_) {
    const auto run_once = [this, due = std::exchange(next_repeat_ns_, UINT64_MAX)] {
      repeated_();
      next_repeat_ns_ = due + ((monotonic_ns() - due) / interval_ns_ + 1) * interval_ns_;
    };
    add(run_once, sample_clocks());
  }
  for (size_t left = tasks_.size(); left > 0; left--) {
    const ClockSample asked = tasks_.front().asked;
    if (delivered_until_ticks < asked.ticks && monotonic_ns() - asked.nanoseconds < kLongestTaskWaitNs)
      return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    task.run();
  }
}

}  // namespace weft::recording

// The keeper's wait for one thread to come to the end of its probe.
#pragma once

#include "process/thread.h"

namespace weft::process {

class DoorbellWait {
 public:
  DoorbellWait(Thread& thread, Waiter& waiter) : thread_(thread), waiter_(waiter) {}

  // Lets the thread run until its next stop, and interrupts it if that is long in coming.
  Event run(int signal);
  // The target has taken away the flag that makes the thread ring.
  void note_lost_call() { lost_calls_++; }
  // This goes by what the thread has done and not by the clock, since it may just be waiting for a CPU.
  [[nodiscard]] bool is_hopeless() const;

 private:
  Thread& thread_;
  Waiter& waiter_;
  uint64_t patience_ns_ = 20'000'000;
  uint32_t lost_calls_ = 0;
  std::optional<uint64_t> first_user_time_ns_;
  uint64_t spent_ns_ = 0;
};

}  // namespace weft::process

// Stops a running thread for a moment, and lets it go so that its system call ends as it would have.
#pragma once

#include <functional>
#include <map>

#include "process/thread.h"

namespace weft::profiling {

class ThreadHolds {
 public:
  using Visitor = std::function<void(pid_t tid, const user_regs_struct& registers)>;

  // Says whether the kernel let it.
  bool interrupt(pid_t tid, pid_t pid);
  [[nodiscard]] bool holds(pid_t tid) const { return held_.contains(tid); }
  // Shows each thread that has stopped to `visit`, and lets it go. It does not wait.
  void answer_stops(const Visitor& visit);
  // Forgets threads that have gone without a word, as one does that calls exec.
  void forget_lost();
  // Returns when the process can exit.
  void leave();

 private:
  process::Waiter waiter_;
  std::map<pid_t, process::Thread> held_;
};

}  // namespace weft::profiling

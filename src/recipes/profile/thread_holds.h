// Stops a running thread for a moment, and lets it go so that its system call ends as it would have.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <functional>
#include <map>
#include <optional>

#include "recipes/profile/transfer.h"

namespace weft::recipes::profiling {

class ThreadHolds {
 public:
  using Visitor = std::function<void(pid_t tid, const user_regs_struct& registers)>;

  // Returns errno.
  int interrupt(pid_t tid);
  [[nodiscard]] bool holds(pid_t tid) const { return held_.contains(tid); }
  // Shows each thread that has stopped to `visit`, and lets it go. It does not wait.
  void answer_stops(const Visitor& visit);
  // Forgets threads that have gone without a word, as one does that calls exec. Returns whether any are left.
  bool any_left();

 private:
  struct Hold {
    std::optional<Transfer> transfer;  // set while its rest runs
    bool is_in_call = false;
  };

  static bool on_first_stop(pid_t tid, Hold& hold, int status, const Visitor& visit);
  static bool on_stop_in_rest(pid_t tid, Hold& hold, int status);

  std::map<pid_t, Hold> held_;
};

}  // namespace weft::recipes::profiling

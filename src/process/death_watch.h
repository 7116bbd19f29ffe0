// Reports the thread that a fatal signal has ended. It is read on its way out, after any core dump, so
// nothing about the death changes.
#pragma once

#include "process/tracee.h"

namespace weft::process {

class DeathWatch {
 public:
  explicit DeathWatch(Tracee& tracee) : tracee_(tracee) {}

  // The thread is about to take its pending signal.
  void note_delivery(const Thread& thread);
  void on_killed(pid_t tid, int signal);

 private:
  struct Delivery {
    pid_t tid = 0;
    uint64_t ticks = 0;
    siginfo_t info{};
  };

  Tracee& tracee_;
  std::map<int, Delivery> last_deliveries_;  // by signal
  bool has_reported_death_ = false;
};

}  // namespace weft::process

// To deliver a fault or a trap whose signal is blocked or ignored, the kernel unblocks it and resets its
// handler, even if the keeper then swallows it. Afterwards it cannot be asked what they were, so hooks in
// the C library keep a record, and this puts them back.
#pragma once

#include "process/installation.h"

namespace weft::process {

class SignalRepair {
 public:
  // Starts the record that the hooks keep up.
  Result<void> record_current_state(const StoppedProcess& process, const SharedMemory& shared);

  // False for a signal that probes do not raise.
  static bool has_handler(const SharedMemory& shared, int signal);

  // The program itself gets this signal, which may use up a one-shot handler.
  void note_delivery(int signal) { delivered_ |= signal_bit(signal); }

  struct Swallowed {
    int signal = 0;
    uint64_t mask = 0;  // the thread's, as the kernel left it
    bool is_only_thread = false;
  };

  // Restores the handler, and returns the mask that the thread had.
  uint64_t repair(Swallowed swallowed, Thread& thread, RemoteSpace& space, Waiter& waiter,
                  const SharedMemory& shared) const;

 private:
  uint64_t delivered_ = 0;
};

}  // namespace weft::process

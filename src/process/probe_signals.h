// Keeps probes and signals apart: a signal that a probe raises never reaches the program, and the program's
// own never arrives inside a probe. A thread is "at rest" when it is stopped on its way back to user space,
// outside any probe body. Only then is it moved, borrowed, held or given a signal.
#pragma once

#include "process/holds.h"
#include "process/signal_repair.h"

namespace weft::process {

class ProbeSignals {
 public:
  ProbeSignals(Tracee& tracee, Holds& holds, SignalRepair& repair)
      : tracee_(tracee), holds_(holds), signal_repair_(repair) {}

  // Swallows the signal that the thread has stopped for, or makes it the pending one.
  void take_signal(Thread& thread, bool must_come_to_rest);
  void bring_to_rest(Thread& thread);
  // Another thread blocks the pending signal, so a probe's fault there would remove the handler for a moment.
  [[nodiscard]] bool handler_is_at_risk(const Thread& thread) const;
  // Just before the pending signal is passed on.
  void prepare_delivery(Thread& thread);
  // At each system call of a handler that was shown the program's address in place of generated code.
  void watch_handler(Thread& thread);

 private:
  bool swallow_probe_signal(Thread& thread, const siginfo_t& info, std::optional<uint64_t>& own_mask);
  bool take_out_of_probe(Thread& thread);
  bool ask_to_wait(Thread& thread);

  Tracee& tracee_;
  Holds& holds_;
  SignalRepair& signal_repair_;
};

}  // namespace weft::process

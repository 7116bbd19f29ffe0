// Runs one thread to the wait at the end of its probe, where it makes a system call that does not take place.
#pragma once

#include "process/thread.h"

namespace weft::process {

inline bool is_raised_by_cpu(const siginfo_t& info) {
  constexpr uint64_t kFaults = kProbeSignals | signal_bit(SIGILL) | signal_bit(SIGFPE);
  return info.si_code > 0 && info.si_signo > 0 && (kFaults & signal_bit(info.si_signo)) != 0;
}

class ProbeRun {
 public:
  ProbeRun(Thread& thread, Waiter& waiter) : thread_(thread), waiter_(waiter) {}
  ProbeRun(const ProbeRun&) = delete;
  ProbeRun& operator=(const ProbeRun&) = delete;
  // Gives the thread its signal mask back, and the signals that were put off.
  ~ProbeRun();

  // Lets the thread run until a stop from which it can go on anywhere, and with its pending signal. Returns
  // the signal that an instruction has raised, if that is why.
  std::optional<siginfo_t> run();
  // Only one signal can be pending.
  void replace_pending_signal(const siginfo_t& info);
  // The program's own, while other signals are blocked so that they keep their order.
  [[nodiscard]] std::optional<uint64_t>& mask() { return mask_; }

  // The target has taken away the flag that makes the thread wait.
  void note_lost_call() { lost_calls_++; }
  // This goes by what the thread has done and not by the clock, since it may just be waiting for a CPU.
  [[nodiscard]] bool is_hopeless() const;

 private:
  Event next_stop(int signal);

  Thread& thread_;
  Waiter& waiter_;
  std::optional<uint64_t> mask_;
  std::vector<int> put_off_;
  uint64_t patience_ns_ = 20'000'000;
  uint32_t lost_calls_ = 0;
  std::optional<uint64_t> first_user_time_ns_;
  uint64_t spent_ns_ = 0;
};

}  // namespace weft::process

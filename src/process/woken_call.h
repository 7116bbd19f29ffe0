// A system call that was woken only because its thread is traced: by a stop, or by a signal that the program
// ignores. The thread is sent back into it until it ends as it would have.
//
// Between tries the registers show the program's own call, with a result that is right if the tracer dies
// then. A time-out is never changed: the tracer wakes the call at its deadline. So only a remainder runs with
// other arguments than the program's, and a StepList puts those back even without a tracer.
#pragma once

#include "process/remainder.h"

namespace weft::process {

// It has no pointers, so that it can be handed to another tracer as it is.
class WokenCall {
 public:
  enum class Phase : uint8_t {
    at_rest,
    going_back,  // the stop at its entry is still to come
    entered,
  };

  // `registers` are those of a thread on its way out of the kernel. `entered_ns` is known only at a stop at
  // the call's exit. `saw_cause` is as for a Remainder. Returns none if the call is over, and its result is
  // then final.
  static std::optional<WokenCall> find(pid_t pid, pid_t tid, Registers& registers,
                                       std::optional<uint64_t> entered_ns, bool saw_cause,
                                       ControlRoom room = {});
  // A quick look, which needs no registers.
  static bool may_have_been_woken(uint64_t number, int64_t result);

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] const SystemCall& call() const { return call_; }
  // What the program gets if the call is ended now, by a signal that it handles or by job control.
  [[nodiscard]] int64_t result() const { return rest_ ? rest_->result() : woken_result_; }
  [[nodiscard]] bool has_remainder() const { return rest_.has_value(); }
  [[nodiscard]] bool may_have_left_error() const { return rest_ && rest_->may_have_left_error(); }
  // Gives a thread that is in a step of the remainder the program's own pc and stack.
  void leave_step(Registers& registers) const;
  // When the tracer must wake it.
  [[nodiscard]] std::optional<uint64_t> deadline_ns() const;
  // Without a tracer it would not end as it should, if it went back to sleep now.
  [[nodiscard]] bool needs_tracer() const;

  // These are for one at rest.
  [[nodiscard]] bool is_shown_by(const Registers& registers) const;
  [[nodiscard]] bool goes_on_with_restart_syscall() const {
    return shown_result() == kGoOnWithRestartSyscall;
  }
  // It was in restart_syscall when it was found, and the code does not tell for which call.
  [[nodiscard]] bool is_unknown() const;
  // The next tracer could tell which call its restart_syscall stands for.
  [[nodiscard]] bool is_told_by_code(const Registers& registers) const;
  // From now on it makes the program's own call again, which a seccomp filter has allowed.
  void avoid_restart_syscall(Registers& registers);
  // Takes the deadline of `earlier`, if that is the same call.
  void continue_from(const WokenCall& earlier);
  // Returns false if it cannot go on.
  bool go_back(Registers& registers);
  // The same for a remainder, if it can do without a tracer. If not, the call ends short.
  void go_on_alone(Registers& registers);

  // Each of these returns whether the call is still unfinished.
  bool note_entry(const Registers& registers);
  bool note_exit(Registers& registers, bool saw_cause);
  // For a stop that comes before the entry.
  bool note_other_stop(Registers& registers, bool is_for_signal);

 private:
  WokenCall(const SystemCall& call, const Registers& registers, bool is_native);

  [[nodiscard]] int64_t shown_result() const;
  [[nodiscard]] bool kernel_counts_down() const;
  [[nodiscard]] bool has_waited_in_full(uint64_t now) const;
  void show(Registers& registers);
  void learn_time_out(int64_t result, uint64_t now);
  bool take_result(int64_t result, bool saw_cause);
  bool take_partial_result(int64_t result, bool saw_cause, uint64_t now);

  SystemCall call_;
  CallRule rule_;
  uint64_t return_address_;
  int64_t woken_result_;
  ControlRoom room_;
  std::optional<Remainder> rest_;
  std::optional<TimeOut> time_out_;
  uint64_t started_ns_;  // as far as is known
  uint64_t ends_ns_ = 0;
  std::optional<uint64_t> entered_ns_;  // of the last try
  uint32_t failures_without_cause_ = 0;
  Phase phase_ = Phase::at_rest;
  bool avoids_restart_syscall_ = false;
  bool handler_comes_first_ = false;
};

// Makes the result that the registers show final: no later stop takes the call for a woken one.
void settle_call(Registers& registers);

}  // namespace weft::process

// One traced thread. A thread can be killed at any moment, so a failed request is not an error here: the
// Waiter reports the thread's end soon after.
#pragma once

#include <sys/ptrace.h>
#include <sys/user.h>

#include <csignal>
#include <optional>
#include <vector>

#include "base/address.h"
#include "base/registers.h"
#include "error/result.h"
#include "process/waiter.h"
#include "process/woken_call.h"

namespace weft::process {

unsigned long long& register_in(Registers& registers, Register name);

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

// What a probe can raise.
constexpr uint64_t kProbeSignals = signal_bit(SIGTRAP) | signal_bit(SIGBUS) | signal_bit(SIGSEGV);

constexpr long kTraceOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                               PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
                               PTRACE_O_TRACEEXIT;

// A signal handler was shown the program's own address, and must return to generated code instead.
struct Diversion {
  RuntimeAddress shown;
  uint64_t stack_pointer = 0;
  RuntimeAddress resume;
};

// A woken call on its way from a tracer that lingers to its successor.
struct HandedCall {
  WokenCall call;
  uint64_t sleeps = 0;
};

// What concerns woken calls is in thread_calls.cpp.
class Thread {
 public:
  enum class State : uint8_t {
    running,  // or waiting in a job-control stop
    stopped,
    in_vfork,  // it cannot stop until its child has gone, and it stops before it runs any code
  };
  enum class Hold : uint8_t {
    none,
    for_ring,
    for_front_end,
    for_detach,
  };

  Thread(pid_t thread_id, pid_t process_id) : tid(thread_id), pid(process_id) {}

  // Sets errno if it fails. It wakes nothing.
  bool seize(long options);
  // For one that its tracer's options have seized at its birth.
  void note_options(long options) { options_ = options; }
  // Takes in a stop that the Waiter reported.
  void note_stop(const Event& event);

  // Changes reach the thread when it next runs.
  Registers& registers();
  // At once, so that it fails for values that the kernel does not take.
  Result<void> set_registers(const Registers& wanted);
  // A thread that does the rest of a transfer is not at the program's own pc and stack. This puts them in.
  void leave_step(Registers& registers) const {
    if (call_) call_->leave_step(registers);
  }
  RuntimeAddress pc() { return RuntimeAddress(registers().rip); }
  void set_pc(RuntimeAddress address) { registers().rip = address.value; }

  [[nodiscard]] uint64_t signal_mask() const;
  void set_signal_mask(uint64_t mask) const;
  [[nodiscard]] siginfo_t signal_info() const;
  // The kernel has raised SIGTRAP for an int3, and has not reported it yet.
  [[nodiscard]] bool has_unreported_trap(bool or_for_a_step = false) const;
  // Those that it would take if it went on. `queue` is 0 for its own, or PTRACE_PEEKSIGINFO_SHARED.
  [[nodiscard]] uint64_t queued_signals(uint32_t queue) const;
  [[nodiscard]] bool is_real_time() const;
  void send_signal(int signal) const;
  void interrupt();
  // Notes what a wake-up would destroy of the call that it sleeps in. interrupt() does so too.
  void look_before_waking();
  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }
  // It could leave a system call without a stop.
  [[nodiscard]] bool runs_unwatched() const {
    return state == State::running && !stops_at_calls_ && !is_interrupted_;
  }
  // It has been kept from its program for that long by now.
  void note_pause_of_at_least(uint64_t nanoseconds);
  // Says whether the kernel let it.
  bool suspend_seccomp(bool suspended) const;  // NOLINT(modernize-use-nodiscard)

  // Lets it run for the keeper's own ends: `pending_signal` stays pending, and job control is put off.
  void run(__ptrace_request how, int signal = 0);
  // Gives it back to the program, with its pending signal.
  void resume();
  // The same, and it stops at its next system call's entry or exit.
  void resume_watched();
  void detach();
  // A thread whose woken call needs its tracer is resumed instead, and this returns false. It is then called
  // again at each of the thread's stops.
  bool detach_unless_restarting();
  // Whether its tracer may exit now.
  [[nodiscard]] bool can_be_left() const;

  // It is in a call that was woken needlessly, and that has not ended yet.
  [[nodiscard]] bool is_restarting() const { return call_.has_value(); }
  // It has been resumed, and stops at the entry of that call before it runs any of the program.
  [[nodiscard]] bool is_going_back_to_sleep() const;
  // It has entered that call, and stops at its exit before it runs any of the program.
  [[nodiscard]] bool sleeps_watched() const;
  [[nodiscard]] bool needs_tracer() const { return call_ && needs_tracer_; }
  [[nodiscard]] bool has_remainder() const { return call_ && call_->has_remainder(); }
  // Its next step must not be made without a tracer.
  [[nodiscard]] bool must_try_again() const { return call_ && call_->may_have_left_error(); }
  // Ends that call if the program handles the pending signal. resume() does so too.
  void end_call_for_handler();
  // What the program's last call gave, if the thread stopped in it.
  [[nodiscard]] int64_t call_result() const { return call_result_; }
  // Its `op` is none at any stop but a system call's.
  [[nodiscard]] const __ptrace_syscall_info& call_stop() const { return call_stop_; }
  [[nodiscard]] bool is_at_entry() const { return call_stop_.op == PTRACE_SYSCALL_INFO_ENTRY; }
  // Of any call whose entry it has stopped at, and whose exit it will stop at.
  [[nodiscard]] bool is_inside_call() const { return entry_.has_value(); }

  // For a thread at rest, before a detach that must not wait for the call to end.
  std::optional<HandedCall> prepare_for_successor(bool has_successor);
  // For one that has just been seized.
  void take_over(const HandedCall& handed);

  // A timer whose period is shorter than a signal's way through the tracer leaves its thread no time. After
  // several of its signals with nothing run in between, this resumes the thread with the pending one blocked
  // for a moment, and returns true.
  bool resume_if_starved_by_timer();

  pid_t tid;
  pid_t pid;
  State state = State::running;
  Hold hold = Hold::none;
  uint64_t held_since_ns = 0;
  uint64_t waits_since_ticks = 0;
  std::optional<uint32_t> slot;
  std::string last_name;  // read at its exit
  bool muted = false;
  bool watches_every_call = false;
  bool is_stuck = false;  // inside a probe, which it cannot be made to leave
  bool steps = false;     // resume() runs one instruction
  // Only while it is in a signal-delivery stop, the one kind in which a signal can be passed on.
  std::optional<siginfo_t> pending_signal;
  std::vector<Diversion> diversions;
  uint32_t system_calls_watched = 0;

 private:
  struct Entry {
    uint64_t number = 0;
    uint64_t time_ns = 0;
  };

  [[nodiscard]] bool is_being_woken() const;
  void follow_call(const Event& event);
  void follow_exit(bool was_interrupted);
  void follow_stop_at_rest(const Event& event);
  void take_up_deadline(const HandedCall& handed);
  void match_call_to_registers();
  void protect_restart(bool may_suspend);
  void send_back_into_call();
  void drop_call();
  void let_run(__ptrace_request how, int signal);
  void resume(bool is_watched);
  void write_registers();
  int arm_pending_signal();

  std::optional<Registers> registers_;
  Registers registers_as_read_{};
  Registers registers_at_timer_{};
  uint32_t timer_signals_in_place_ = 0;
  std::optional<uint64_t> own_signal_mask_;  // while it runs without its timer
  long options_ = kTraceOptions;
  std::optional<WokenCall> call_;
  std::optional<WokenCall> call_under_debuggers_;  // while a function runs that a debugger has called
  std::optional<HandedCall> handed_over_;
  std::optional<Entry> entry_;
  ControlRoom control_room_;  // of the call that it was last seen in
  std::optional<uint64_t> armed_deadline_ns_;
  __ptrace_syscall_info call_stop_{};
  int64_t call_result_ = 0;
  uint64_t ran_at_ns_ = 0;  // when it was last resumed or interrupted
  std::optional<uint64_t> paused_since_ns_;
  bool is_interrupted_ = false;
  bool is_borrowed_ = false;  // by run()
  bool stops_at_calls_ = false;
  bool needs_tracer_ = false;
  bool is_given_up_ = false;          // its call is left to itself
  bool restarts_unfiltered_ = false;  // seccomp is suspended for its restart_syscall
  bool in_job_control_stop_ = false;
  bool can_listen_ = false;
};

}  // namespace weft::process

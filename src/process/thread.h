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

namespace weft::process {

using Registers = user_regs_struct;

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

  // Takes in a stop that the Waiter reported.
  void note_stop(const Event& event);

  // Changes reach the thread when it next runs.
  Registers& registers();
  // At once, so that it fails for values that the kernel does not take.
  Result<void> set_registers(const Registers& wanted);
  RuntimeAddress pc() { return RuntimeAddress(registers().rip); }
  void set_pc(RuntimeAddress address) { registers().rip = address.value; }

  [[nodiscard]] uint64_t signal_mask() const;
  void set_signal_mask(uint64_t mask) const;
  [[nodiscard]] siginfo_t signal_info() const;
  // The kernel has raised SIGTRAP for an int3, and has not reported it yet.
  [[nodiscard]] bool has_unreported_trap(bool or_for_a_step = false) const;
  [[nodiscard]] bool is_real_time() const;
  void send_signal(int signal) const;
  void interrupt() const;
  // Says whether the kernel let it.
  bool suspend_seccomp(bool suspended) const;  // NOLINT(modernize-use-nodiscard)

  // Lets it run for the keeper's own ends: `pending_signal` stays pending, and job control is put off.
  void run(__ptrace_request how, int signal = 0);
  // Gives it back to the program, with its pending signal.
  void resume();
  void detach();
  // A detach ends the suspension of its seccomp filter. So a thread whose restart needs that is resumed
  // instead, and this returns false. It is called again at the thread's next stop.
  bool detach_unless_restarting();
  [[nodiscard]] bool is_restarting() const { return restart_ != Restart::none; }
  // Its filter has yet to see the restart, so the keeper must not exit.
  [[nodiscard]] bool needs_suspension() const;

  // Says whether timers' signals, the pending one included, have long followed each other with nothing run
  // in between. A timer does that when its period is shorter than a signal's way through the keeper.
  bool note_timer_signal_and_check_starved();
  // Lets it run with the pending signal blocked, until its next stop or system call.
  void resume_without_timer();

  pid_t tid;
  pid_t pid;
  State state = State::running;
  Hold hold = Hold::none;
  uint64_t held_since_ns = 0;
  uint64_t waits_since_ticks = 0;
  std::optional<uint32_t> slot;
  bool muted = false;
  bool is_stuck = false;  // inside a probe, which it cannot be made to leave
  bool steps = false;     // resume() runs one instruction
  // Only while it is in a signal-delivery stop, the one kind in which a signal can be passed on.
  std::optional<siginfo_t> pending_signal;
  std::vector<Diversion> diversions;
  uint32_t system_calls_watched = 0;
  std::optional<uint64_t> without_timer_since_ns;

 private:
  // Of a `restart_syscall` for which seccomp is suspended. The filter runs after the stop at its entry.
  enum class Restart : uint8_t { none, ahead, entered };

  void protect_restart();
  void follow_restart(const Event& event);
  void undo_needless_interruption();
  void write_registers();
  int arm_pending_signal();

  std::optional<Registers> registers_;
  Registers registers_as_read_{};
  Registers registers_at_timer_{};
  uint32_t timer_signals_in_place_ = 0;
  uint64_t own_signal_mask_ = 0;  // while it runs without its timer
  uint64_t wait_ends_ns_ = 0;
  Restart restart_ = Restart::none;
  bool in_job_control_stop_ = false;
  bool can_listen_ = false;
};

}  // namespace weft::process

// The keeper's side of a debugging session on one target. It is all-stop: between a Halted report and the
// next Run, no thread of the process runs. Children that share its memory run on, and are never reported.
#pragma once

#include <unordered_map>

#include "process/installer.h"
#include "process/probe_signals.h"

namespace weft::process {

// Its methods are in debugger.cpp (running and halting), debugger_requests.cpp and debugger_calls.cpp.
class Debugger {
 public:
  using Values = Result<std::vector<uint64_t>>;

  Debugger(Tracee& tracee, StopHandler& handler, Pauser& pauser, Holds& holds, ProbeSignals& signals,
           Installer& installer);

  Values serve(const debug::Request& request);
  // Halts the process and reports, if a thread has given cause. Returns how soon to call it again, if at all.
  std::optional<uint64_t> attend();
  // From now on the program runs as if no debugger had been there.
  void leave();
  // With every thread stopped: puts those in a call of the debugger's back where they were before it.
  void abandon_calls();

  // Returns true if it has dealt with the stop.
  bool intercept(Thread& thread, const Event& event);
  // Asked each time a thread at rest is about to run.
  bool lets_run(Thread& thread);
  // For a thread that is in the middle of a system call.
  bool wants_at_rest(const Thread& thread);
  void on_thread_gone(pid_t tid);

 private:
  enum class SignalState : uint8_t { fresh, reported, approved };
  // A function that the debugger calls returns to an address on the stack, where only the debugger can help.
  struct DebuggersCall {
    Bytes registers_before;
    RuntimeAddress return_slot;
    uint64_t return_address = 0;
  };
  struct ThreadState {
    bool halted = false;
    bool has_stepped_instruction = false;  // and not only weft's own
    bool has_stale_gs = false;
    SignalState signal = SignalState::fresh;  // of its pending signal
    uint64_t signals_sent = 0;                // on the debugger's behalf
    // Where it has been after the probes. It is not to run them if the debugger lets it go on from there.
    std::vector<RuntimeAddress> arrivals;
    Bytes registers_before_writes;     // since it last ran
    std::vector<DebuggersCall> calls;  // the outermost first
  };

  [[nodiscard]] const CodeMap& code() const;
  [[nodiscard]] bool is_own(const Thread& thread) const;
  ThreadState& state_of(const Thread& thread);
  void want_halt(Thread& thread, debug::Cause cause, int signal);
  bool has_cause_to_halt();
  void halt_all();
  void report_halt(pid_t any_thread);
  [[nodiscard]] std::vector<uint64_t> halted_threads() const;
  void on_breakpoint(Thread& thread);
  void on_step(Thread& thread, const siginfo_t& info);
  void finish_passing(pid_t tid);
  bool must_report_signal(const Thread& thread);
  void prepare_step(Thread& thread);
  void note_arrival(const Thread& thread, RuntimeAddress address);

  void run(const debug::Run& request);
  void note_call(Thread& thread);
  void finish_calls(Thread& thread, uint64_t stack_pointer, Bytes& vectors);
  void give_signal(Thread& thread, int signal);
  void go_on_from_arrival(Thread& thread);
  Result<Thread*> stopped_thread(pid_t tid);
  Values read_registers(const debug::ReadRegisters& request);
  Result<void> write_registers(const debug::WriteRegisters& request);
  Values read_memory(const debug::ReadMemory& request);
  Result<void> write_memory(const debug::WriteMemory& request);
  Result<void> set_breakpoint(const debug::SetBreakpoint& request);
  Result<void> uninstall();

  Tracee& tracee_;
  StopHandler& handler_;
  Pauser& pauser_;
  Holds& holds_;
  ProbeSignals& signals_;
  Installer& installer_;
  Breakpoints breakpoints_{tracee_.space.memory};
  std::unordered_map<pid_t, ThreadState> states_;
  std::set<pid_t> passing_;  // children that are stepping past a breakpoint
  debug::SetSignalPolicy policy_;
  std::optional<Halted> wanted_halt_;
  std::optional<uint64_t> halting_since_ns_;
  bool is_running_ = false;
  bool new_threads_run_ = false;
  bool interrupt_wanted_ = false;
  bool lost_a_thread_ = false;
  bool has_left_ = false;
};

}  // namespace weft::process

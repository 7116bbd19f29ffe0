#include "process/debugger.h"

#include <sys/syscall.h>

#include <algorithm>

#include "base/clock.h"
#include "process/program_view.h"

namespace weft::process {
namespace {

// Calls that the debugger makes in the program nest no deeper than this, in practice.
constexpr size_t kMostArrivals = 16;
constexpr uint64_t kLongestWaitForVforkNs = 1'000'000'000;

// Another thread has ended the process, and the kernel has not told all of it yet.
bool is_being_killed(const Thread& thread) {
  const siginfo_t info = thread.signal_info();
  return info.si_signo == 0 || info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << 8);
}

}  // namespace

Debugger::Debugger(Tracee& tracee, StopHandler& handler, Pauser& pauser, Holds& holds, ProbeSignals& signals,
                   Installer& installer)
    : tracee_(tracee),
      handler_(handler),
      pauser_(pauser),
      holds_(holds),
      signals_(signals),
      installer_(installer) {
  tracee_.breakpoints = &breakpoints_;
}

const CodeMap& Debugger::code() const {
  static const CodeMap unpatched;
  return tracee_.installation ? tracee_.code() : unpatched;
}

bool Debugger::is_own(const Thread& thread) const { return thread.pid == tracee_.pid; }

Debugger::ThreadState& Debugger::state_of(const Thread& thread) {
  const auto [entry, is_new] = states_.try_emplace(thread.tid);
  if (is_new) entry->second.halted = is_own(thread) && !new_threads_run_;
  return entry->second;
}

// Of several causes at once, one is reported. The others come again: a thread stays at its breakpoint, and
// keeps its signal. A step would not, so it comes first.
void Debugger::want_halt(Thread& thread, debug::Cause cause, int signal) {
  state_of(thread).halted = true;
  if (is_running_ && (!wanted_halt_ || cause == debug::Cause::step))
    wanted_halt_ = Halted{tracee_.id, thread.tid, cause, signal};
}

// A thread that will not stop is left out of the list, and stays wherever it stops later.
void Debugger::halt_all() {
  new_threads_run_ = false;
  for (const auto& [tid, thread] : tracee_.threads) state_of(thread).halted = is_own(thread);
  std::ignore = pauser_.stop_all();
  for (auto& [tid, thread] : tracee_.threads) {
    if (is_own(thread) && thread.state == Thread::State::stopped) thread.steps = false;
  }
  is_running_ = false;
  pauser_.resume_all();
}

std::vector<uint64_t> Debugger::halted_threads() const {
  std::vector<uint64_t> tids;
  for (const auto& [tid, thread] : tracee_.threads) {
    if (!is_own(thread) || thread.state != Thread::State::stopped) continue;
    tids.insert(tid == tracee_.pid ? tids.begin() : tids.end(), static_cast<uint64_t>(tid));
  }
  return tids;
}

bool Debugger::has_cause_to_halt() {
  // Otherwise the debugger would wait for ever, once the only thread that it let run has ended.
  const auto keeps_it_waiting = [&](const auto& entry) {
    const Thread& thread = entry.second;
    return is_own(thread) && (!state_of(thread).halted || is_being_killed(thread));
  };
  const bool is_idle =
      std::exchange(lost_a_thread_, false) && std::ranges::none_of(tracee_.threads, keeps_it_waiting);
  return wanted_halt_ || interrupt_wanted_ || is_idle;
}

std::optional<uint64_t> Debugger::attend() {
  if (has_left_ || tracee_.has_ended) return std::nullopt;
  if (is_running_ && has_cause_to_halt()) {
    halting_since_ns_ = monotonic_ns();
    halt_all();
  }
  if (!halting_since_ns_ || tracee_.has_ended) return std::nullopt;
  // A thread in vfork stops once its child has gone.
  const std::vector<uint64_t> halted = halted_threads();
  const auto own =
      std::ranges::count_if(tracee_.threads, [&](const auto& entry) { return is_own(entry.second); });
  const bool may_wait = monotonic_ns() - *halting_since_ns_ < kLongestWaitForVforkNs;
  if (halted.empty() || (std::ssize(halted) < own && may_wait)) return kLongestWaitForVforkNs / 4;
  halting_since_ns_.reset();
  report_halt(static_cast<pid_t>(halted.front()));
  return std::nullopt;
}

void Debugger::report_halt(pid_t any_thread) {
  const std::optional<Halted> halt = std::exchange(wanted_halt_, std::nullopt);
  if (!halt || !tracee_.owns(halt->tid)) {
    const auto cause =
        std::exchange(interrupt_wanted_, false) ? debug::Cause::interrupt : debug::Cause::nothing_runs;
    return tracee_.report(Halted{tracee_.id, any_thread, cause});
  }
  Thread& thread = tracee_.threads.at(halt->tid);
  if (halt->cause == debug::Cause::signal) {
    state_of(thread).signal = SignalState::reported;
  } else {
    note_arrival(thread, program_point_at(code(), thread.pc()).address);
  }
  tracee_.report(*halt);
}

void Debugger::note_arrival(const Thread& thread, RuntimeAddress address) {
  std::vector<RuntimeAddress>& arrivals = state_of(thread).arrivals;
  std::erase(arrivals, address);
  if (arrivals.size() == kMostArrivals) arrivals.erase(arrivals.begin());
  arrivals.push_back(address);
}

void Debugger::leave() {
  if (std::exchange(has_left_, true)) return;
  breakpoints_.lift();
  for (auto& [tid, thread] : tracee_.threads) {
    const bool was_reported = thread.pending_signal && state_of(thread).signal == SignalState::reported;
    if (was_reported && (policy_.discarded & signal_bit(thread.pending_signal->si_signo)) != 0)
      thread.pending_signal.reset();
  }
}

bool Debugger::intercept(Thread& thread, const Event& event) {
  // Its trap must be taken now: the breakpoint may be gone by the time that it runs again, or the keeper.
  if (event.kind == Event::Kind::interrupted && thread.has_unreported_trap(true) &&
      (thread.signal_mask() & signal_bit(SIGTRAP)) == 0) {
    thread.run(PTRACE_CONT);
    return true;
  }
  if (event.kind == Event::Kind::vforked) finish_passing(thread.tid);
  if (event.kind != Event::Kind::signal || event.signal != SIGTRAP) return false;
  const siginfo_t info = thread.signal_info();
  if (info.si_code == SI_KERNEL) {
    if (!breakpoints_.has_trap_at(thread.pc() - 1)) return false;
    on_breakpoint(thread);
  } else {
    if (!thread.steps || info.si_code <= 0) return false;
    on_step(thread, info);
  }
  handler_.carry_on(thread);
  return true;
}

void Debugger::on_breakpoint(Thread& thread) {
  thread.set_pc(thread.pc() - 1);
  if (has_left_) return;
  if (is_own(thread)) return want_halt(thread, debug::Cause::breakpoint, SIGTRAP);
  if (passing_.insert(thread.tid).second) breakpoints_.lift();
  thread.steps = true;
}

void Debugger::finish_passing(pid_t tid) {
  if (passing_.erase(tid) != 0) breakpoints_.lay(code());
}

// A step is over once one of the program's instructions has run, and the probes of the next.
void Debugger::on_step(Thread& thread, const siginfo_t& info) {
  signals_.bring_to_rest(thread);
  if (thread.state != Thread::State::stopped) return;
  ThreadState& state = state_of(thread);
  const bool has_entered_handler = info.si_code == SIGTRAP;
  state.has_stepped_instruction |= has_entered_handler;
  if (has_left_ || !is_own(thread)) {
    thread.steps = false;
    finish_passing(thread.tid);
  } else if (state.has_stepped_instruction && is_at_instruction(code(), thread.pc())) {
    thread.steps = false;
    want_halt(thread, debug::Cause::step, SIGTRAP);
  }
}

// During a step every signal is reported, or the debugger would find the thread in a handler.
bool Debugger::must_report_signal(const Thread& thread) {
  ThreadState& state = state_of(thread);
  if (!thread.pending_signal || thread.pending_signal->si_signo <= 0 || !is_own(thread)) return false;
  if (state.signal == SignalState::approved) return false;
  const uint64_t bit = signal_bit(thread.pending_signal->si_signo);
  if ((state.signals_sent & bit) == 0) return thread.steps || (policy_.unreported & bit) == 0;
  state.signals_sent &= ~bit;
  return false;
}

bool Debugger::lets_run(Thread& thread) {
  ThreadState& state = state_of(thread);
  if (std::exchange(state.has_stale_gs, false) && !thread.slot) thread.registers().gs_base = 0;
  if (has_left_) {
    thread.steps = false;
    return true;
  }
  if (state.halted) return false;
  if (must_report_signal(thread)) {
    want_halt(thread, debug::Cause::signal, thread.pending_signal->si_signo);
    return false;
  }
  state.signal = SignalState::fresh;
  if (thread.steps) prepare_step(thread);
  return true;
}

void Debugger::prepare_step(Thread& thread) {
  state_of(thread).has_stepped_instruction |= is_at_instruction(code(), thread.pc());
  // A step does not stop at the system call by which a handler returns.
  const Memory& memory = tracee_.space.memory;
  if (!thread.diversions.empty() && memory.read_value<uint16_t>(thread.pc()) == kSystemCallOpcode)
    tracee_.installation->complete_diversions(thread, memory, thread.registers().rax == SYS_rt_sigreturn);
}

bool Debugger::wants_at_rest(const Thread& thread) {
  const ThreadState& state = state_of(thread);
  return state.halted || state.has_stale_gs;
}

void Debugger::on_thread_gone(pid_t tid) {
  states_.erase(tid);
  lost_a_thread_ = true;
  finish_passing(tid);
}

}  // namespace weft::process

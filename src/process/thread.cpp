#include "process/thread.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/clock.h"
#include "process/call_deadlines.h"
#include "process/longest_pause.h"
#include "process/signal_bursts.h"

namespace weft::process {
namespace {

constexpr uint32_t kMostTimerSignalsInPlace = 8;
constexpr uint64_t kWithoutTimerNs = 300'000;

bool is_from_timer(const siginfo_t& info) {
  constexpr uint64_t kIntervalTimers = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF);
  return info.si_code == SI_TIMER ||
         (info.si_code == SI_KERNEL && (signal_bit(info.si_signo) & kIntervalTimers) != 0);
}

}  // namespace

unsigned long long& register_in(Registers& registers, Register name) {
  static constexpr std::array kMembers = {&Registers::rax, &Registers::rcx, &Registers::rdx, &Registers::rbx,
                                          &Registers::rsp, &Registers::rbp, &Registers::rsi, &Registers::rdi,
                                          &Registers::r8,  &Registers::r9,  &Registers::r10, &Registers::r11,
                                          &Registers::r12, &Registers::r13, &Registers::r14, &Registers::r15};
  return registers.*kMembers.at(static_cast<size_t>(name));
}

bool Thread::seize(long options) {
  options_ = options;
  return ptrace(PTRACE_SEIZE, tid, nullptr, options) == 0;
}

void Thread::take_over(const HandedCall& handed) {
  handed_over_ = handed;
  interrupt();
}

bool Thread::suspend_seccomp(bool suspended) const {
  return ptrace(PTRACE_SETOPTIONS, tid, nullptr,
                options_ | (suspended ? long{PTRACE_O_SUSPEND_SECCOMP} : 0)) == 0;
}

void Thread::note_stop(const Event& event) {
  state = State::stopped;
  registers_.reset();
  if (const uint64_t since = std::max(event.since_ns, ran_at_ns_); !paused_since_ns_ && since != 0)
    paused_since_ns_ = since;
  if (own_signal_mask_) set_signal_mask(*std::exchange(own_signal_mask_, std::nullopt));
  can_listen_ = event.kind == Event::Kind::interrupted;
  if (can_listen_) in_job_control_stop_ = event.signal != SIGTRAP;
  if (!std::exchange(is_borrowed_, false)) follow_call(event);
  // This stop has taken the place of the one that was asked for, but the call will still be woken.
  is_interrupted_ = is_interrupted_ && is_at_entry();
}

Registers& Thread::registers() {
  if (!registers_) {
    registers_as_read_ = {};
    ptrace(PTRACE_GETREGS, tid, nullptr, &registers_as_read_);
    registers_ = registers_as_read_;
  }
  return *registers_;
}

void Thread::write_registers() {
  if (registers_ && std::memcmp(&*registers_, &registers_as_read_, sizeof(Registers)) != 0) {
    ptrace(PTRACE_SETREGS, tid, nullptr, &*registers_);
  }
  registers_.reset();
}

Result<void> Thread::set_registers(const Registers& wanted) {
  write_registers();
  if (ptrace(PTRACE_SETREGS, tid, nullptr, &wanted) != 0) return system_error("ptrace");
  return {};
}

uint64_t Thread::signal_mask() const {
  uint64_t mask = 0;
  ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask);
  return mask;
}

void Thread::set_signal_mask(uint64_t mask) const { ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask); }

siginfo_t Thread::signal_info() const {
  siginfo_t info{};
  ptrace(PTRACE_GETSIGINFO, tid, nullptr, &info);
  return info;
}

bool Thread::has_unreported_trap(bool or_for_a_step) const {
  std::array<siginfo_t, 32> queued{};
  __ptrace_peeksiginfo_args window{.off = 0, .flags = 0, .nr = queued.size()};
  const auto is_trap = [&](const siginfo_t& info) {
    return info.si_signo == SIGTRAP && (info.si_code == SI_KERNEL || (or_for_a_step && info.si_code > 0));
  };
  for (long count = 0; (count = ptrace(PTRACE_PEEKSIGINFO, tid, &window, queued.data())) > 0;) {
    if (std::any_of(queued.begin(), queued.begin() + count, is_trap)) return true;
    window.off += static_cast<uint64_t>(count);
  }
  return false;
}

uint64_t Thread::queued_signals(uint32_t queue) const {
  std::array<siginfo_t, 16> queued;
  __ptrace_peeksiginfo_args window{.off = 0, .flags = queue, .nr = queued.size()};
  const long count = ptrace(PTRACE_PEEKSIGINFO, tid, &window, queued.data());
  if (count <= 0) return 0;
  uint64_t signals = 0;
  for (const siginfo_t& info : std::span(queued).first(static_cast<size_t>(count)))
    signals |= signal_bit(info.si_signo);
  return signals & ~signal_mask();
}

bool Thread::is_real_time() const {
  const int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
  return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

void Thread::send_signal(int signal) const { tgkill(pid, tid, signal); }

void Thread::interrupt() {
  if (runs_unwatched() && !is_borrowed_) look_before_waking();
  if (!std::exchange(is_interrupted_, true)) ran_at_ns_ = monotonic_ns();
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
}

void Thread::note_pause_of_at_least(uint64_t nanoseconds) {
  const uint64_t now = monotonic_ns();
  paused_since_ns_ = std::min(paused_since_ns_.value_or(now), now - std::min(now, nanoseconds));
}

void Thread::let_run(__ptrace_request how, int signal) {
  write_registers();
  ran_at_ns_ = monotonic_ns();
  if (paused_since_ns_ && (!is_borrowed_ || how == PTRACE_DETACH))
    note_pause(ran_at_ns_ - *std::exchange(paused_since_ns_, std::nullopt));
  ptrace(how, tid, nullptr, static_cast<long>(signal));
  state = State::running;
  stops_at_calls_ = how == PTRACE_SYSCALL;
  if (!stops_at_calls_) entry_.reset();
}

void Thread::run(__ptrace_request how, int signal) {
  is_borrowed_ = true;
  let_run(how, signal);
  stops_at_calls_ = false;
  call_stop_ = {};
}

int Thread::arm_pending_signal() {
  if (!pending_signal) return 0;
  const int signal = pending_signal->si_signo;
  ptrace(PTRACE_SETSIGINFO, tid, nullptr, &*pending_signal);
  pending_signal.reset();
  return signal;
}

void Thread::resume() { resume(watches_every_call || !diversions.empty()); }

void Thread::resume_watched() { resume(true); }

void Thread::resume(bool is_watched) {
  if (in_job_control_stop_ && can_listen_) return let_run(PTRACE_LISTEN, 0);
  // The keeper ran it while its process was stopped. The next stop tells whether that still holds.
  if (in_job_control_stop_) interrupt();
  send_back_into_call();
  if (steps && !has_remainder()) return let_run(PTRACE_SINGLESTEP, arm_pending_signal());
  is_watched = is_watched || call_ || is_in_signal_burst(pid);
  let_run(is_watched ? PTRACE_SYSCALL : PTRACE_CONT, arm_pending_signal());
}

bool Thread::resume_if_starved_by_timer() {
  if (!pending_signal || !is_from_timer(*pending_signal) || in_job_control_stop_ || steps) return false;
  const Registers& now = registers();
  const bool has_run = is_in_system_call(now) || std::memcmp(&now, &registers_at_timer_, sizeof now) != 0;
  registers_at_timer_ = now;
  timer_signals_in_place_ = has_run ? 0 : timer_signals_in_place_ + 1;
  if (timer_signals_in_place_ < kMostTimerSignalsInPlace) return false;

  // The kernel queues a signal again if it is blocked when the tracer passes it on. The program cannot see
  // the changed mask, since it stops at the entry of any system call.
  const int signal = arm_pending_signal();
  timer_signals_in_place_ = 0;
  own_signal_mask_ = signal_mask();
  set_signal_mask(*own_signal_mask_ | signal_bit(signal));
  armed_deadline_ns_ = monotonic_ns() + kWithoutTimerNs;
  add_call_deadline(tid, *armed_deadline_ns_);
  let_run(PTRACE_SYSCALL, signal);
  return true;
}

void Thread::detach() { let_run(PTRACE_DETACH, arm_pending_signal()); }

}  // namespace weft::process

// How a thread's stops and resumptions carry a woken call to its end.
#include <sys/syscall.h>

#include <cerrno>
#include <utility>

#include "base/clock.h"
#include "process/call_deadlines.h"
#include "process/proc_files.h"
#include "process/seccomp.h"
#include "process/thread.h"

namespace weft::process {

bool Thread::is_being_woken() const {
  return is_interrupted_ || (armed_deadline_ns_ && monotonic_ns() >= *armed_deadline_ns_);
}

void Thread::look_before_waking() {
  const auto slept_in = SystemCall::slept_in(pid, tid);
  control_room_ = slept_in ? slept_in->first.control_room() : ControlRoom{};
}

void Thread::follow_call(const Event& event) {
  const bool was_interrupted = is_being_woken();
  const bool had_remainder = has_remainder();
  if (armed_deadline_ns_) remove_call_deadline(tid, *std::exchange(armed_deadline_ns_, std::nullopt));
  call_stop_ = {};
  if (event.kind == Event::Kind::system_call)
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call_stop_, &call_stop_);

  // The filter runs after the stop at the entry. The next stop comes before any call of the program's own.
  const bool enters_restart = is_at_entry() && call_ && call_stop_.entry.nr == SYS_restart_syscall;
  if (restarts_unfiltered_ && !enters_restart) {
    restarts_unfiltered_ = false;
    suspend_seccomp(false);
  }
  if (call_under_debuggers_ && registers().rsp >= call_under_debuggers_->call().stack_pointer)
    call_under_debuggers_.reset();

  if (is_at_entry()) {
    entry_ = {call_stop_.entry.nr, monotonic_ns()};
    if (call_ && !call_->note_entry(registers())) drop_call();
    if (!call_ && entry_->number == SYS_recvmsg)
      control_room_ = SystemCall::shown_by(pid, tid, registers()).control_room();
  } else if (event.kind == Event::Kind::system_call) {
    follow_exit(was_interrupted);
  } else if (event.kind == Event::Kind::signal || event.kind == Event::Kind::interrupted) {
    follow_stop_at_rest(event);
  } else {
    call_.reset();  // a fork or an exec that had to be repeated has got through
  }
  if (!is_at_entry()) control_room_ = {};
  // At once, or the routine would count the last step again if the tracer died.
  if (had_remainder) write_registers();
}

void Thread::follow_exit(bool was_interrupted) {
  const std::optional<Entry> entry = std::exchange(entry_, std::nullopt);
  call_result_ = call_stop_.exit.rval;
  const bool may_have_been_woken = entry && WokenCall::may_have_been_woken(entry->number, call_result_);
  const bool saw_cause =
      was_interrupted ||
      (may_have_been_woken && (queued_signals(0) != 0 || queued_signals(PTRACE_PEEKSIGINFO_SHARED) != 0));
  if (call_) {
    if (call_->note_exit(registers(), saw_cause)) return;
    call_.reset();
  } else if (may_have_been_woken) {
    call_ = WokenCall::find(pid, tid, registers(), entry->time_ns, saw_cause, control_room_);
  } else {
    return;
  }
  call_result_ = result_in(registers());
}

void Thread::follow_stop_at_rest(const Event& event) {
  entry_.reset();
  if (call_ && !call_->note_other_stop(registers(), event.kind == Event::Kind::signal)) drop_call();
  const std::optional<HandedCall> handed = std::exchange(handed_over_, std::nullopt);
  if (!(in_job_control_stop_ && can_listen_)) {
    if (!call_) call_ = WokenCall::find(pid, tid, registers(), std::nullopt, true, control_room_);
    if (call_ && handed) take_up_deadline(*handed);
    return;
  }
  // Job control ends these calls for an untraced thread too.
  if (call_) registers().rax = static_cast<uint64_t>(call_->result());
  drop_call();
  settle_call(registers());
}

void Thread::drop_call() {
  if (call_) call_result_ = call_->result();
  call_.reset();
}

// The kernel does the rest: the registers show what the call gave when it was woken.
void Thread::end_call_for_handler() {
  if (!call_ || !pending_signal || pending_signal->si_signo <= 0) return;
  const std::optional<TaskStatus> status = read_status(tid);
  if (status && (status->caught_signals & signal_bit(pending_signal->si_signo)) != 0) drop_call();
}

// A debugger may have sent the thread into a function, or have put its registers back after one.
void Thread::match_call_to_registers() {
  if (call_ && !call_->is_shown_by(registers())) call_under_debuggers_ = std::exchange(call_, std::nullopt);
  if (!call_ && call_under_debuggers_ && call_under_debuggers_->is_shown_by(registers()))
    call_ = std::exchange(call_under_debuggers_, std::nullopt);
  if (!call_ && registers_ && is_restart_code(result_in(*registers_)))
    call_ = WokenCall::find(pid, tid, *registers_, std::nullopt, true);
}

// Weft takes a thread past its filter into restart_syscall only where the code tells the call. So an unknown
// one has got there through the filter.
void Thread::protect_restart(bool may_suspend) {
  if (!call_->goes_on_with_restart_syscall() || !restart_is_at_risk(tid)) return;
  restarts_unfiltered_ = may_suspend && call_->is_told_by_code(registers()) && suspend_seccomp(true);
  if (!restarts_unfiltered_ && !call_->is_unknown()) call_->avoid_restart_syscall(registers());
}

void Thread::send_back_into_call() {
  if (is_at_entry()) {
    armed_deadline_ns_ = call_ ? call_->deadline_ns() : std::nullopt;
    if (armed_deadline_ns_) add_call_deadline(tid, *armed_deadline_ns_);
    return;
  }
  match_call_to_registers();
  end_call_for_handler();
  if (!call_) return;
  protect_restart(true);
  needs_tracer_ = call_->needs_tracer();
  if (!call_->go_back(registers())) return drop_call();
  // The kernel acts on a restart code only if it looks for signals, and nothing says that it will.
  if (call_stop_.op == PTRACE_SYSCALL_INFO_EXIT && call_stop_.exit.rval == -EINTR && !call_->has_remainder())
    interrupt();
}

bool Thread::is_going_back_to_sleep() const {
  return stops_at_calls_ && state == State::running && call_ &&
         call_->phase() == WokenCall::Phase::going_back;
}

bool Thread::sleeps_watched() const {
  return stops_at_calls_ && state == State::running && call_ && call_->phase() == WokenCall::Phase::entered;
}

// The kernel wakes a thread that is stopped when its tracer exits. At the entry of a call, that ends the
// call.
bool Thread::can_be_left() const {
  if (state == State::stopped || is_being_woken()) return false;
  if (!stops_at_calls_) return true;
  if (!entry_ || (call_ && needs_tracer_)) return false;
  const std::optional<TaskStatus> status = restarts_unfiltered_ ? read_status(tid) : std::nullopt;
  return !status || (status->state != 'R' && status->state != 't');
}

bool Thread::detach_unless_restarting() {
  if (!is_given_up_ && !(in_job_control_stop_ && can_listen_)) send_back_into_call();
  const bool is_needed = call_ && (needs_tracer_ || restarts_unfiltered_);
  const bool stays = is_needed || is_at_entry();
  if (stays && !is_needed && !watches_every_call) interrupt();
  let_run(stays ? PTRACE_SYSCALL : PTRACE_DETACH, arm_pending_signal());
  return !stays;
}

std::optional<HandedCall> Thread::prepare_for_successor(bool has_successor) {
  end_call_for_handler();
  if (call_) protect_restart(false);
  std::optional<HandedCall> handed;
  if (call_ && has_successor) handed = {*call_, read_status(tid).value_or(TaskStatus{}).sleeps};
  if (has_remainder() && !is_at_entry()) call_->go_on_alone(registers());
  call_.reset();
  is_given_up_ = true;
  return handed;
}

// It has gone to sleep in the call again, and has stopped for this tracer. Any more, and it is in a later
// call.
void Thread::take_up_deadline(const HandedCall& handed) {
  constexpr uint64_t kSleepsMeanwhile = 2;
  if (read_status(tid).value_or(TaskStatus{}).sleeps <= handed.sleeps + kSleepsMeanwhile)
    call_->continue_from(handed.call);
}

}  // namespace weft::process

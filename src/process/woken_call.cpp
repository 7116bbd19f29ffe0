#include "process/woken_call.h"

#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/clock.h"

namespace weft::process {
namespace {

using Limit = CallRule::Limit;

constexpr uint64_t kCloseIn32Bits = 6;
// A time-out that ends no later than this after its deadline is not worth a tracer.
constexpr uint64_t kToleratedDelayNs = 20'000'000;
// Another thread can take the signal that has woken this one. But a call can also fail with EINTR by itself.
constexpr uint32_t kMostFailuresWithoutCause = 100;

bool has_64_bit_numbers(pid_t tid) {
  __ptrace_syscall_info info{};
  return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) > 0 && info.arch == AUDIT_ARCH_X86_64;
}

}  // namespace

void settle_call(Registers& registers) {
  if (!is_restart_code(result_in(registers))) registers.orig_rax = kNoCall;
}

WokenCall::WokenCall(const SystemCall& call, const Registers& registers, bool is_native)
    : call_(call),
      rule_(is_native ? rule_for(call.number) : CallRule{}),
      return_address_(registers.rip),
      woken_result_(result_in(registers)),
      started_ns_(monotonic_ns()) {}

bool WokenCall::may_have_been_woken(uint64_t number, int64_t result) {
  return result == -EINTR || is_restart_code(result) ||
         (result >= 0 && rule_for(number).work != CallRule::Work::indivisible);
}

std::optional<WokenCall> WokenCall::find(pid_t pid, pid_t tid, Registers& registers,
                                         std::optional<uint64_t> entered_ns, bool saw_cause,
                                         ControlRoom room) {
  room = StepList::take_back(pid, tid, registers).value_or(room);
  const int64_t result = result_in(registers);
  // The kernel's io_uring workers have a copy of their maker's registers, and run no code of the program.
  if (!is_in_system_call(registers) || registers.rip == 0 || !may_have_been_woken(registers.orig_rax, result))
    return std::nullopt;
  const bool is_native = has_64_bit_numbers(tid);
  // It has closed the descriptor all the same.
  if (registers.orig_rax == (is_native ? SYS_close : kCloseIn32Bits)) return std::nullopt;

  SystemCall call = SystemCall::shown_by(pid, tid, registers);
  if (is_native) call.number = call.number_before_restart(registers.rip);
  WokenCall woken(call, registers, is_native);
  woken.room_ = room;
  woken.entered_ns_ = entered_ns;
  woken.started_ns_ = entered_ns.value_or(woken.started_ns_);
  if (!woken.note_exit(registers, saw_cause)) return std::nullopt;
  return woken;
}

int64_t WokenCall::shown_result() const {
  if (rest_) return rest_->result();
  if (handler_comes_first_) return kRepeatAlways;
  const bool is_avoided = woken_result_ == kGoOnWithRestartSyscall && avoids_restart_syscall_;
  return woken_result_ == -EINTR || is_avoided ? kRepeatUnlessHandled : woken_result_;
}

void WokenCall::leave_step(Registers& registers) const {
  if (rest_ && phase_ != Phase::at_rest) rest_->step().leave(registers);
}

void WokenCall::show(Registers& registers) {
  call_.put_into(registers);
  registers.rax = static_cast<uint64_t>(shown_result());
  phase_ = Phase::at_rest;
}

bool WokenCall::is_shown_by(const Registers& registers) const {
  return SystemCall::shown_by(call_.pid, call_.tid, registers) == call_ &&
         result_in(registers) == shown_result();
}

bool WokenCall::kernel_counts_down() const {
  return rule_.limit == Limit::timespec_left || rule_.limit == Limit::timeval_left;
}

std::optional<uint64_t> WokenCall::deadline_ns() const {
  if (!time_out_ || kernel_counts_down() || goes_on_with_restart_syscall()) return std::nullopt;
  return ends_ns_;
}

// A connect that is repeated would time out with EALREADY.
bool WokenCall::needs_tracer() const {
  const std::optional<uint64_t> deadline = deadline_ns();
  return rest_ || (deadline && (rule_.limit == Limit::connecting ||
                                monotonic_ns() + time_out_->length_ns > *deadline + kToleratedDelayNs));
}

void WokenCall::learn_time_out(int64_t result, uint64_t now) {
  if (time_out_) return;
  time_out_ = time_out_of(call_, rule_, result);
  if (time_out_)
    ends_ns_ = time_out_->left_ns ? now + *time_out_->left_ns : started_ns_ + time_out_->length_ns;
}

bool WokenCall::is_unknown() const { return call_.number == SYS_restart_syscall; }

bool WokenCall::is_told_by_code(const Registers& registers) const {
  return SystemCall{call_.pid, call_.tid, SYS_restart_syscall}.number_before_restart(registers.rip) ==
         call_.number;
}

void WokenCall::avoid_restart_syscall(Registers& registers) {
  avoids_restart_syscall_ = true;
  show(registers);
}

void WokenCall::continue_from(const WokenCall& earlier) {
  if (earlier.call_ == call_ && earlier.time_out_ && time_out_) ends_ns_ = earlier.ends_ns_;
}

bool WokenCall::go_back(Registers& registers) {
  return_address_ = registers.rip;
  if (rest_ && !rest_->start_step(call_, rule_, time_out_, registers)) {
    settle_call(registers);
    return false;
  }
  if (time_out_ && kernel_counts_down())
    write_time_left(call_, rule_, ends_ns_ - std::min(ends_ns_, monotonic_ns()));
  phase_ = Phase::going_back;
  return true;
}

void WokenCall::go_on_alone(Registers& registers) {
  if (Registers in_step = registers; go_back(in_step) && !rest_->step().needs_tracer()) registers = in_step;
}

bool WokenCall::note_other_stop(Registers& registers, bool is_for_signal) {
  if (phase_ != Phase::going_back) return false;
  const bool is_about_to_call =
      rest_ ? rest_->step().is_about_to_call(registers)
            : registers.rip == return_address_ - kSystemCallLength && registers.rsp == call_.stack_pointer;
  if (is_about_to_call) {
    leave_step(registers);
    registers.rip = return_address_;
    // The call's own mask is off by now. It may have blocked this signal, which then must not end the call.
    handler_comes_first_ |=
        is_for_signal && rule_.mask_argument != 0 && call_.arguments.at(rule_.mask_argument) != 0;
  } else if (!is_shown_by(registers)) {
    return false;
  }
  show(registers);
  return true;
}

bool WokenCall::note_entry(const Registers& registers) {
  entered_ns_ = monotonic_ns();
  handler_comes_first_ = false;
  if (std::exchange(phase_, Phase::entered) != Phase::going_back) return false;
  if (rest_) return rest_->step().is_in_call(registers);
  room_ = call_.control_room();
  return registers.rip == return_address_ && registers.rsp == call_.stack_pointer;
}

bool WokenCall::note_exit(Registers& registers, bool saw_cause) {
  const int64_t outcome = result_in(registers);
  leave_step(registers);
  const bool is_unfinished = take_result(outcome, saw_cause);
  show(registers);
  if (is_unfinished) return true;
  registers.rax = static_cast<uint64_t>(result());
  settle_call(registers);
  return false;
}

// The deadline counts only after a try, so that the call has seen what came while its thread was held.
bool WokenCall::take_result(int64_t result, bool saw_cause) {
  const uint64_t now = monotonic_ns();
  const bool has_failed = result == -EINTR || is_restart_code(result);
  failures_without_cause_ = saw_cause || (result != -EINTR && result != 0) ? 0 : failures_without_cause_ + 1;
  if (rest_ && failures_without_cause_ > kMostFailuresWithoutCause) return false;
  if (rest_ || !has_failed) return take_partial_result(result, saw_cause, now);

  woken_result_ = result;
  const bool is_known = rule_.number != 0 || call_.number == SYS_semop;
  if (failures_without_cause_ > (is_known ? kMostFailuresWithoutCause : 0)) return false;
  learn_time_out(result, now);
  if (!entered_ns_ || now < deadline_ns().value_or(UINT64_MAX)) return true;
  woken_result_ = time_out_->result;
  return false;
}

bool WokenCall::has_waited_in_full(uint64_t now) const {
  return entered_ns_ && now - *entered_ns_ >= time_out_->length_ns;
}

bool WokenCall::take_partial_result(int64_t result, bool saw_cause, uint64_t now) {
  auto progress = Remainder::Progress::some;
  if (rest_) {
    progress = rest_->take(call_, rule_, result, saw_cause);
  } else {
    const bool is_repeated_connect = rule_.limit == Limit::connecting && time_out_;
    woken_result_ = is_repeated_connect && result == -EALREADY ? time_out_->result : result;
    rest_ = Remainder::of(call_, rule_, result, saw_cause, room_);
  }
  if (!rest_ || progress == Remainder::Progress::finished) return false;
  learn_time_out(rest_->result(), now);
  if (!time_out_) return true;
  if (!time_out_->is_for_each_part || progress == Remainder::Progress::none)
    return !entered_ns_ || now < ends_ns_;
  ends_ns_ = now + time_out_->length_ns;
  return saw_cause || !has_waited_in_full(now);
}

}  // namespace weft::process

#include "capture/remote_copies.h"
#include "features/why/captures.h"
#include "features/why/examiner.h"
#include "features/why/held_report.h"

namespace weft::why {
namespace {

// Works in the stepper's process, so that a held thread never waits for weft's output.
class HeldExaminer {
 public:
  HeldExaminer(const weft_failure_plans& plans, const capture::Selection& selection)
      : plans_(plans), examiner_(plans, selection, nullptr) {}

  Bytes examine(const weft_call_head& call, bool is_launching) {
    const weft_failure_plan& plan = *weft_failure_plan_of(&plans_, call.number, call.is_32_bit);
    const uint32_t number = call.is_32_bit != 0 ? UINT32_MAX : call.number;
    const bool has_failed = call.result < 0 && call.result >= -kLargestErrno && number != __NR_rt_sigreturn;
    if ((!has_failed && plan.interest != WEFT_MAY_CARRY_ERROR) || (is_launching && number != __NR_execve))
      return {};
    const auto error_number = static_cast<uint32_t>(has_failed ? -call.result : 0);
    const weft_routine routine = weft_routine_of(number, error_number, call.arguments[0], call.arguments[1]);
    if (routine != WEFT_NOT_ROUTINE && plans_.wants_routine == 0) return finding_of(routine);

    report_->head = {.call = call, .error = error_number, .is_launching = is_launching};
    if (!capture::copy_failure(*weft_plan_of(&plans_.copies, call.number, call.is_32_bit), *report_))
      return {};
    read_held_scene(*report_, plan);
    return examiner_.examine(report_->head, {report_->data, report_->head.data_size});
  }

 private:
  static constexpr int64_t kLargestErrno = 4095;

  const weft_failure_plans& plans_;
  Examiner examiner_;
  std::unique_ptr<weft_report> report_ = std::make_unique<weft_report>();
};

}  // namespace

Result<std::unique_ptr<capture::Capture>> find_failures_with_ptrace(
    const std::shared_ptr<const weft_failure_plans>& plans, const capture::Selection& selection,
    const kernel::SourceContext& context, bool wait_when_full) {
  HeldExaminer examiner(*plans, selection);
  return capture::capture_with_ptrace(
      weft_capture_plan{.follows_children = context.follow}, context, wait_when_full,
      [&](const weft_call_head& call, bool is_launching) { return examiner.examine(call, is_launching); });
}

}  // namespace weft::why

#include "lang/agent/tracepoint.h"

#include <algorithm>

#include "lang/agent/translator.h"
#include "lang/ir_cleanup.h"
#include "lang/ir_properties.h"

namespace weft::agent {
namespace {

using ir::Condition;
using ir::Label;
using ir::Op;

class TracepointCompiler {
 public:
  TracepointCompiler(const Tracepoint& tracepoint, const TracepointSettings& settings)
      : tracepoint_(tracepoint), settings_(settings), code_(settings.probe) {}

  Result<CompiledTracepoint> run() {
    // Most hits fail the condition, and then need not look at the switch.
    const bool has_plain_condition = tracepoint_.condition && is_condition_plain();
    if (!has_plain_condition) test_switch();
    if (tracepoint_.condition) test_condition();
    if (has_plain_condition) test_switch();
    if (tracepoint_.pass_count != 0) count_pass();

    FrameWriter frame(code_, settings_.first_schema, settings_.in_kernel, done_);
    for (const TracepointAction& action : tracepoint_.actions)
      std::visit([&](const auto& chosen) { act(chosen, frame); }, action);
    std::optional<std::vector<FramePart>> parts = frame.finish();
    if (!parts) return error("agent.frame_too_large", {{"limit", kMaxFrameParts * kMaxTailSize}});
    code_.jump(done_);

    count_fault(condition_failed_, done_);
    ir::clean_up(code_.program());
    return CompiledTracepoint{std::move(code_.program()), std::move(*parts)};
  }

 private:
  // It can neither fail nor change anything, so it may run for a tracepoint that is disabled.
  [[nodiscard]] bool is_condition_plain() const {
    TracepointCompiler trial(tracepoint_, settings_);
    trial.test_condition();
    return std::ranges::none_of(trial.code_.program().instructions, [](const ir::Instruction& it) {
      const bool is_arithmetic = it.op <= Op::compare && !ir::is_division(it.op);
      return !is_arithmetic && it.op != Op::label && it.op != Op::jump && it.op != Op::branch;
    });
  }

  void test_switch() {
    const PendingValue switches =
        code_.compute({.op = Op::get_variable, .index = settings_.first_switch + settings_.own_switch / 64});
    const PendingValue own = PendingValue::constant(uint64_t{1} << settings_.own_switch % 64);
    code_.jump_if(code_.is_zero(code_.binary(Op::bit_and, switches, own)), done_);
  }

  void end_run() {
    for (uint32_t index = 0; index < settings_.switch_count; index++) {
      code_.emit(
          {.op = Op::set_variable, .a = ir::Operand::constant(0), .index = settings_.first_switch + index});
    }
  }

  void test_condition() {
    const Exits exits{code_.new_label(), done_, condition_failed_};
    translate(*tracepoint_.condition, {code_, nullptr, settings_, tracepoint_.address}, exits);
    code_.define(exits.if_true);
  }

  void count_fault(Label failed, Label next) {
    code_.define(failed);
    code_.emit({.op = Op::count_fault});
    code_.define(next);
  }

  // Each hit takes a number, so that threads together make no frame too many.
  void count_pass() {
    const PendingValue last = PendingValue::constant(tracepoint_.pass_count - 1);
    const PendingValue number = code_.compute(
        {.op = Op::add_to_variable, .a = ir::Operand::constant(1), .index = settings_.pass_counter});
    const Label collect = code_.new_label();
    code_.jump_if(code_.compare(Condition::less_unsigned, number, last), collect);
    end_run();
    code_.jump_if(code_.compare(Condition::not_equal, number, last), done_);
    code_.define(collect);
  }

  void act(const CollectRegisters& action, FrameWriter& frame) const {
    frame.add_registers();
    for (uint32_t number = 0; number < action.vectors.size() && !settings_.in_kernel; number++)
      if (action.vectors[number]) frame.add_vector(number);
  }

  void act(const CollectMemory& action, FrameWriter& frame) {
    const Surroundings around{code_, &frame, settings_, tracepoint_.address};
    const PendingValue base = action.base ? register_value(*action.base, around) : PendingValue::constant(0);
    frame.add_memory(plus(base, action.offset), PendingValue::constant(action.size));
  }

  void act(const Bytecode& action, FrameWriter& frame) {
    const Label next = code_.new_label();
    const Exits exits{next, next, code_.new_label()};
    translate(action, {code_, &frame, settings_, tracepoint_.address}, exits);
    count_fault(exits.failed, next);
  }

  const Tracepoint& tracepoint_;
  const TracepointSettings& settings_;
  Code code_;
  Label done_ = code_.new_label();
  Label condition_failed_ = code_.new_label();
};

}  // namespace

Result<CompiledTracepoint> compile(const Tracepoint& tracepoint, const TracepointSettings& settings) {
  return TracepointCompiler(tracepoint, settings).run();
}

}  // namespace weft::agent

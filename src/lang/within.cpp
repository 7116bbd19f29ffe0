#include "lang/within.h"

#include "lang/callers.h"
#include "lang/ir_builder.h"
#include "trace/code_word.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Op;
using ir::Operand;

// The word has where the outermost open call's return address is stored, or 0. Below that is a bit that says
// that no call from before is open, and above it the count of pauses, in which ends are missed.
constexpr uint64_t kIsSettled = 1;
constexpr unsigned kPausesShift = 48;
constexpr uint64_t kSlotMask = (uint64_t{1} << kPausesShift) - 2;
// Further away is another stack.
constexpr uint64_t kDeepestCall = 128 << 10;
// In place of a slot, for good: the thread has calls on several stacks.
constexpr uint64_t kHasFibers = 2;

NodeRef epoch() { return node::binary(Op::shift_left, node::builtin(ir::Builtin::pauses), kPausesShift); }

// Less the epoch, so one from before a pause is no small number.
NodeRef word_in(uint32_t local) {
  return node::binary(Op::bit_xor, node::read({.op = Op::get_local, .index = local}), epoch());
}

NodeRef is_below_call(const NodeRef& word) {
  return node::compare(Condition::less_unsigned, node::binary(Op::subtract, word, node::reg(Register::rsp)),
                       node::constant(kDeepestCall));
}

NodeRef is_current(const NodeRef& word) {
  return node::is_zero(node::binary(Op::shift_right_unsigned, word, kPausesShift));
}

// A stack that is cut cannot say no.
NodeRef is_on_stack(std::span<const RuntimeRange> code, uint64_t site) {
  const auto unwind = [site](IrBuilder& builder) {
    return builder.emit_with_result({.op = Op::stack_to_buffer, .a = Operand::constant(site)});
  };
  const NodeRef size = node::written(unwind, std::array{node::reg(Register::rsp)});
  const NodeRef end = node::binary(Op::bit_and, size, ~uint64_t{1});
  const NodeRef frames = node::read({.op = Op::buffer_address, .index = ir::kStackBuffer});
  const auto is_done = [&](const NodeRef& place) {
    const NodeRef word = node::load(node::binary(Op::add, frames, place), 8);
    return node::either(
        node::compare(Condition::less_or_equal_unsigned, end, place),
        returns_into(node::binary(Op::bit_and, word, (uint64_t{1} << trace::kScopeKeyShift) - 1), code));
  };
  const auto next = [](const NodeRef& place) { return node::binary(Op::add, place, 8); };
  const NodeRef found = node::search(node::constant(8), is_done, next, kMaxEntrySize / 8, end);
  // The search comes second, so that the size is at hand on all paths.
  return node::select(node::compare(Condition::less_unsigned, node::constant(0), size),
                      node::select(node::compare(Condition::less_unsigned, found, end), node::constant(1),
                                   node::only_if(node::compare(Condition::equal, size, end),
                                                 node::constant(0), trace::ValueStatus::gave_up)),
                      node::missing(trace::ValueStatus::gave_up));
}

void set_word(IrBuilder& builder, uint32_t local, const NodeRef& word, ir::Label if_failed) {
  builder.emit({.op = Op::set_local,
                .a = builder.evaluate(node::binary(Op::bit_xor, word, epoch()), if_failed),
                .index = local});
}

}  // namespace

NodeRef is_within(std::span<const RuntimeRange> code, uint64_t site, std::optional<uint32_t> local) {
  const RuntimeAddress address(trace::address_in(site));
  if (std::ranges::any_of(code, [&](RuntimeRange range) { return range.contains(address); }))
    return node::constant(1);
  NodeRef on_stack = is_on_stack(code, site);
  if (!local) return on_stack;
  const auto settle = [local](IrBuilder& builder) {
    const Operand pauses = builder.emit_with_result(
        {.op = Op::read_builtin, .index = static_cast<uint32_t>(ir::Builtin::pauses)});
    const Operand high =
        builder.emit_with_result({.op = Op::shift_left, .a = pauses, .b = Operand::constant(kPausesShift)});
    builder.emit(
        {.op = Op::set_local,
         .a = builder.emit_with_result({.op = Op::bit_or, .a = high, .b = Operand::constant(kIsSettled)}),
         .index = *local});
    return Operand::constant(0);
  };
  const NodeRef word = word_in(*local);
  // A call that has left by a tail call is open, and not on the stack.
  const NodeRef has_open_call =
      node::both(is_current(word), node::is_nonzero(node::binary(Op::bit_and, word, kSlotMask)));
  const NodeRef slowly = node::select(
      on_stack, node::constant(1), node::select(has_open_call, node::constant(0), node::written(settle, {})));
  return node::both(node::compare(Condition::not_equal, word, node::constant(kIsSettled)),
                    node::either(is_below_call(word), slowly));
}

CompiledSite follow_calls(uint32_t probe, uint32_t local) {
  const NodeRef slot = node::reg(Register::rsp);
  const NodeRef word = word_in(local);
  const NodeRef settled =
      node::select(is_current(word), node::binary(Op::bit_and, word, kIsSettled), node::constant(0));
  const NodeRef outermost =
      node::select(is_current(word), node::binary(Op::bit_and, word, kSlotMask), node::constant(0));
  const auto program = [&](const NodeRef& condition, const NodeRef& new_word) {
    IrBuilder builder(probe);
    const ir::Label done = builder.new_label();
    builder.branch_unless(condition, done, done);
    set_word(builder, local, new_word, done);
    builder.define(done);
    return builder.finish();
  };
  return {program(node::compare(Condition::equal, outermost, slot), settled),
          program(node::is_zero(is_below_call(word)), node::select(outermost, node::constant(kHasFibers),
                                                                   node::binary(Op::bit_or, slot, settled)))};
}

}  // namespace weft::lang

#include "lang/agent/code.h"

#include <algorithm>
#include <bit>

#include "lang/arithmetic.h"

namespace weft::agent {
namespace {

using ir::Condition;
using ir::Op;
using ir::Operand;

// For any condition on integers.
Condition opposite_for_swapped(Condition condition) {
  const Condition of_equality = condition == Condition::equal ? Condition::not_equal : Condition::equal;
  return ir::opposite_when_swapped(condition).value_or(of_equality);
}

PendingValue narrowed(PendingValue value, unsigned bits, bool is_signed) {
  value.unsigned_bits = is_signed ? 64 : bits;
  value.signed_bits = std::min(is_signed ? bits : bits + 1, 64U);
  return value;
}

bool commutes(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
}

bool is_identity(Op op, uint64_t b) {
  if (op == Op::multiply || op == Op::divide_signed || op == Op::divide_unsigned) return b == 1;
  if (op == Op::bit_and) return b == UINT64_MAX;
  return op >= Op::bit_or && op <= Op::shift_right_unsigned && b == 0;
}

}  // namespace

Register general_register(size_t number) {
  using enum Register;
  constexpr std::array kFirstEight = {rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp};
  return number < kFirstEight.size() ? kFirstEight[number] : static_cast<Register>(number);
}

PendingValue plus(PendingValue value, uint64_t number) {
  if (value.is_constant()) return PendingValue::constant(value.base.value + number);
  if (number == 0) return value;
  value.offset += number;
  return narrowed(value, 64, false);
}

PendingValue Code::compute(ir::Instruction instruction) {
  instruction.result = new_temp();
  emit(instruction);
  return {Operand::temp(instruction.result)};
}

void Code::assign(ir::Temp temp, const PendingValue& value) {
  emit({.op = Op::move, .result = temp, .a = operand(value)});
}

void Code::jump_if(const PendingValue& value, ir::Label label) {
  if (value.is_constant()) {
    if (value.base.value != 0) jump(label);
    return;
  }
  const PendingValue test = value.condition && value.offset == 0 ? value : is_zero(is_zero(value));
  ir::Instruction branch{
      .op = Op::branch, .a = test.base, .b = test.right, .label = label, .condition = *test.condition};
  // The CPU takes a constant only as the second operand.
  if (branch.a.kind == Operand::Kind::constant) {
    std::swap(branch.a, branch.b);
    branch.condition = opposite_for_swapped(branch.condition);
    branch.negated = true;
  }
  emit(branch);
}

Operand Code::operand(const PendingValue& value) {
  Operand result = value.base;
  if (value.condition)
    result = compute({.op = Op::compare, .a = result, .b = value.right, .condition = *value.condition}).base;
  if (value.offset == 0) return result;
  return compute({.op = Op::add, .a = result, .b = Operand::constant(value.offset)}).base;
}

PendingValue Code::binary(Op op, PendingValue a, PendingValue b, ir::Label by_zero) {
  if (a.is_constant() && b.is_constant()) {
    if (const auto folded = ir::calculate({.op = op}, a.base.value, b.base.value))
      return PendingValue::constant(*folded);
  }
  if (commutes(op) && a.is_constant()) std::swap(a, b);
  if (b.is_constant()) {
    const uint64_t number = b.base.value;
    if (op == Op::add || op == Op::subtract) return plus(a, op == Op::add ? number : -number);
    if (is_identity(op, number)) return a;
    if (op == Op::multiply && std::has_single_bit(number))
      return binary(Op::shift_left, a,
                    PendingValue::constant(static_cast<uint64_t>(std::countr_zero(number))));
  }
  PendingValue result = compute({.op = op, .a = operand(a), .b = operand(b), .label = by_zero});
  if (op == Op::add || op == Op::subtract)
    result.reading = op == Op::add && !a.reading ? b.reading : a.reading;
  if (op >= Op::bit_and && op <= Op::bit_xor) result.signed_bits = std::max(a.signed_bits, b.signed_bits);
  if (op != Op::bit_and || !b.is_constant()) return result;
  return narrowed(result, static_cast<unsigned>(std::bit_width(b.base.value)), false);
}

PendingValue Code::compare(Condition condition, const PendingValue& a, const PendingValue& b) {
  if (a.is_constant() && b.is_constant())
    return PendingValue::constant(ir::holds(condition, 8, a.base.value, b.base.value) ? 1 : 0);
  return narrowed({.base = operand(a), .condition = condition, .right = operand(b)}, 1, false);
}

PendingValue Code::is_zero(const PendingValue& value) {
  if (!value.condition || value.offset != 0)
    return compare(Condition::equal, value, PendingValue::constant(0));
  return narrowed(
      {.base = value.right, .condition = opposite_for_swapped(*value.condition), .right = value.base}, 1,
      false);
}

PendingValue Code::extend(const PendingValue& value, uint64_t bits, bool is_signed) {
  if ((is_signed ? value.signed_bits : value.unsigned_bits) <= bits) return value;
  if (bits == 0) return PendingValue::constant(0);
  const auto count = static_cast<unsigned>(bits);
  if (value.is_constant()) return PendingValue::constant(ir::extend_bits(value.base.value, count, is_signed));
  if (bits >= 8 && std::has_single_bit(bits)) {
    const Op op = is_signed ? Op::sign_extend : Op::zero_extend;
    return narrowed(compute({.op = op, .a = operand(value), .width = static_cast<uint8_t>(bits / 8)}), count,
                    is_signed);
  }
  if (!is_signed) return binary(Op::bit_and, value, PendingValue::constant((uint64_t{1} << bits) - 1));
  const PendingValue spare = PendingValue::constant(64 - bits);
  return narrowed(binary(Op::shift_right_signed, binary(Op::shift_left, value, spare), spare), count, true);
}

PendingValue Code::load(const PendingValue& address, uint8_t width, bool is_signed, ir::Label unreadable) {
  PendingValue base = address;
  const bool folds = ir::extend_bits(address.offset, 31, true) == address.offset;
  if (folds) base.offset = 0;
  const PendingValue loaded = compute({.op = Op::load,
                                       .a = operand(base),
                                       .label = unreadable,
                                       .width = width,
                                       .is_signed = is_signed && width < 8,
                                       .offset = folds ? static_cast<int32_t>(address.offset) : 0});
  return narrowed(loaded, 8U * width, is_signed);
}

PendingValue Code::builtin(ir::Builtin which) {
  return compute({.op = Op::read_builtin, .index = static_cast<uint32_t>(which)});
}

}  // namespace weft::agent

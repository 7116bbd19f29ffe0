// Operands, arithmetic and comparisons.
#include <algorithm>

#include "codegen/ebpf/lowering.h"
#include "lang/ir_properties.h"

namespace weft::codegen::ebpf {
namespace {

using ir::Condition;
using ir::Op;
using Kind = ir::Operand::Kind;

// The word of pt_regs that holds each Register.
constexpr int32_t kRegisterWords[] = {10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0};
constexpr int32_t kFlagsWord = 18;
constexpr int32_t kArithmeticFlags = 0x8d5;
constexpr int32_t kFixedFlags = 0x202;

std::optional<int> jump_code(Condition condition, bool negated) {
  switch (condition) {
    case Condition::equal:
      return negated ? BPF_JNE : BPF_JEQ;
    case Condition::not_equal:
      return negated ? BPF_JEQ : BPF_JNE;
    case Condition::less_signed:
      return negated ? BPF_JSGE : BPF_JSLT;
    case Condition::less_or_equal_signed:
      return negated ? BPF_JSGT : BPF_JSLE;
    case Condition::less_unsigned:
      return negated ? BPF_JGE : BPF_JLT;
    case Condition::less_or_equal_unsigned:
      return negated ? BPF_JGT : BPF_JLE;
    default:
      return std::nullopt;
  }
}

// `sign` is 0 or -1.
void negate_by(Assembler& code, Reg value, Reg sign) {
  code.compute(BPF_XOR, value, sign);
  code.compute(BPF_SUB, value, sign);
}

void split_sign(Assembler& code, Reg value, Reg sign) {
  code.move(sign, value);
  code.compute(BPF_ARSH, sign, 63);
  negate_by(code, value, sign);
}

}  // namespace

void Lowering::fetch(Reg target, ir::Operand operand) {
  if (operand.kind == Kind::temp) return code_.load(target, in_frame(frame_.temps.at(operand.value)));
  if (operand.kind == Kind::reg) return fetch_register(target, static_cast<Register>(operand.value));
  code_.move_constant(target, operand.value);
}

void Lowering::fetch_register(Reg target, Register name) {
  if (has_registers()) {
    code_.load(target, {kContext, 8 * kRegisterWords[static_cast<size_t>(name)]});
    // The IR sees a return before its `ret`.
    if (name == Register::rsp && environment_.context == Context::registers_after_return)
      code_.compute(BPF_SUB, target, 8);
    return;
  }
  const auto word = std::ranges::find(environment_.words, name);
  if (word == environment_.words.end()) return refuse(error("ebpf.no_registers"));
  const MemoryOperand words = environment_.context == Context::words ? MemoryOperand{kContext}
                                                                     : in_frame(offsetof(FrameStart, words));
  code_.load(target, words + 8 * static_cast<size_t>(word - environment_.words.begin()));
}

SecondOperand Lowering::fetch_second(Reg spare, ir::Operand operand) {
  const auto narrow = static_cast<int32_t>(operand.value);
  if (operand.kind == Kind::constant && narrow == static_cast<int64_t>(operand.value)) return narrow;
  fetch(spare, operand);
  return spare;
}

void Lowering::keep(const Instruction& it, SecondOperand result) {
  code_.store(in_frame(frame_.temps.at(it.result)), result);
}

void Lowering::limit(Reg value, SecondOperand most) {
  const Label within = code_.new_label();
  code_.jump_if(value, BPF_JLE, most, within);
  code_.move(value, most);
  code_.bind(within);
}

void Lowering::extend(Reg value, unsigned width, bool is_signed) {
  if (width == 8) return;
  const auto spare_bits = static_cast<int32_t>(64 - 8 * width);
  code_.compute(BPF_LSH, value, spare_bits);
  code_.compute(is_signed ? BPF_ARSH : BPF_RSH, value, spare_bits);
}

void Lowering::arithmetic(const Instruction& it, int operation) {
  fetch(r1, it.a);
  code_.compute(operation, r1, fetch_second(r2, it.b));
  keep(it, r1);
}

void Lowering::shift(const Instruction& it, int operation) {
  fetch(r1, it.a);
  if (it.b.kind == Kind::constant) {
    code_.compute(operation, r1, static_cast<int32_t>(it.b.value % 64));
  } else {
    fetch(r2, it.b);
    code_.compute(BPF_AND, r2, 63);
    code_.compute(operation, r1, r2);
  }
  keep(it, r1);
}

// Before Linux 6.6, eBPF divides unsigned numbers only.
void Lowering::divide(const Instruction& it) {
  const bool is_signed = it.op == Op::divide_signed || it.op == Op::remainder_signed;
  const bool is_quotient = it.op == Op::divide_signed || it.op == Op::divide_unsigned;
  fetch(r1, it.a);
  fetch(r2, it.b);
  if (ir::may_jump(it)) code_.jump_if(r2, BPF_JEQ, 0, target_of(it));
  if (is_signed) {
    split_sign(code_, r1, r3);
    split_sign(code_, r2, r4);
    if (is_quotient) code_.compute(BPF_XOR, r3, r4);
  }
  code_.compute(is_quotient ? BPF_DIV : BPF_MOD, r1, r2);
  if (is_signed) negate_by(code_, r1, r3);
  keep(it, r1);
}

void Lowering::branch(const Instruction& it, bool negated, Label target) {
  const std::optional<int> condition = jump_code(it.condition, negated);
  if (!condition) return refuse(error("ebpf.floating_point"));
  fetch(r1, it.a);
  code_.jump_if(r1, *condition, fetch_second(r2, it.b), target);
}

// It overwrites `value`, r2 and r3.
void Lowering::highest_bit(Reg result, Reg value) {
  code_.move(result, 0);
  for (int32_t bits = 32; bits != 0; bits /= 2) {
    // r2 becomes `bits` if the value has more than that many, else 0.
    code_.move(r3, value);
    code_.compute(BPF_RSH, r3, bits);
    code_.move(r2, 0);
    code_.compute(BPF_SUB, r2, r3);
    code_.compute(BPF_ARSH, r2, 63);
    code_.compute(BPF_AND, r2, bits);
    code_.compute(BPF_RSH, value, r2);
    code_.compute(BPF_ADD, result, r2);
  }
}

void Lowering::compare(const Instruction& it) {
  const Label done = code_.new_label();
  code_.move(r0, 1);
  branch(it, false, done);
  code_.move(r0, 0);
  code_.bind(done);
  keep(it, r0);
}

void Lowering::read_builtin(const Instruction& it) {
  switch (static_cast<ir::Builtin>(it.index)) {
    case ir::Builtin::pid:
      find_ids();
      code_.compute(BPF_RSH, r0, 32);
      break;
    case ir::Builtin::tid:
      find_ids();
      extend(r0, 4, false);
      break;
    case ir::Builtin::cpu:
      code_.call(BPF_FUNC_get_smp_processor_id);
      break;
    case ir::Builtin::flags:
      if (!has_registers()) return refuse(error("ebpf.no_registers"));
      code_.load(r0, {kContext, 8 * kFlagsWord});
      code_.compute(BPF_AND, r0, kArithmeticFlags);
      code_.compute(BPF_OR, r0, kFixedFlags);
      break;
    case ir::Builtin::kernel_flags:
      if (!has_registers()) return refuse(error("ebpf.no_registers"));
      code_.load(r0, {kContext, 8 * kFlagsWord});
      break;
    case ir::Builtin::pauses:
      point_to_control(r0, offsetof(Control, pauses));
      code_.load(r0, {r0});
      break;
    case ir::Builtin::clock_offset:
      return keep(it, 0);
    case ir::Builtin::name_low:
    case ir::Builtin::name_high:
      for (const int32_t half : {-16, -8}) code_.store({r10, half}, 0);
      code_.move_address(r1, {r10, -16});
      code_.move(r2, 16);
      code_.call(BPF_FUNC_get_current_comm);
      code_.load(r0, {r10, static_cast<ir::Builtin>(it.index) == ir::Builtin::name_low ? -16 : -8});
      break;
    case ir::Builtin::steady_ns:
    case ir::Builtin::ticks:
      code_.call(BPF_FUNC_ktime_get_ns);
      break;
    case ir::Builtin::has_result:
      return keep(it, 1);
    default:
      return refuse(error("ebpf.user_space_only"));
  }
  keep(it, r0);
}

}  // namespace weft::codegen::ebpf

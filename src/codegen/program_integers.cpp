#include <bit>

#include "codegen/division.h"
#include "codegen/program.h"

namespace weft::codegen {
namespace {

using ir::Op;
using x86::CondCode;

bool is_constant(ir::Operand operand) { return operand.kind == ir::Operand::Kind::constant; }

}  // namespace

CondCode condition_code(ir::Condition condition) {
  switch (condition) {
    case ir::Condition::equal:
      return CondCode::kEqual;
    case ir::Condition::less_signed:
      return CondCode::kSignedLT;
    case ir::Condition::less_or_equal_signed:
      return CondCode::kSignedLE;
    case ir::Condition::less_unsigned:
      return CondCode::kUnsignedLT;
    case ir::Condition::less_or_equal_unsigned:
      return CondCode::kUnsignedLE;
    default:
      return CondCode::kNotEqual;
  }
}

void ProgramEmitter::emit_binary(const Instruction& instruction, asmjit::InstId operation) {
  ir::Operand left = instruction.a;
  ir::Operand right = instruction.b;
  Gp work = result_register(instruction);
  if (operation != Inst::kIdSub && (is_constant(left) || place(right).operand == work))
    std::swap(left, right);
  if (place(right).operand == work && left != right) work = scratch_;

  const Operand source = as_source(right, work == scratch_ ? Gp(rdx) : scratch_);
  if (operation == Inst::kIdImul && source.isImm()) {
    code_.emit(operation, work, in_register_or_memory(left, work), source);
  } else {
    load(work, left);
    code_.emit(operation, work, source);
  }
  set_result(instruction, work);
  if (left == ir::Operand::reg(Register::rsp) && source.isImm()) {
    checked_ |= check_bit(ir::Operand::temp(instruction.result));
  }
}

void ProgramEmitter::emit_shift(const Instruction& instruction, asmjit::InstId operation) {
  const Gp work = result_register(instruction);
  if (!is_constant(instruction.b)) load(rcx, instruction.b);
  load(work, instruction.a);
  code_.emit(operation, work,
             is_constant(instruction.b) ? Operand(Imm(instruction.b.value % 64)) : Operand(cl));
  set_result(instruction, work);
}

void ProgramEmitter::emit_division(const Instruction& instruction) {
  const bool is_signed = instruction.op == Op::divide_signed || instruction.op == Op::remainder_signed;
  const bool wants_remainder =
      instruction.op == Op::remainder_signed || instruction.op == Op::remainder_unsigned;
  const uint64_t divisor = instruction.b.value;
  if (!is_constant(instruction.b) || divisor == 0) {
    return emit_variable_division(instruction, is_signed, wants_remainder);
  }
  if (!is_signed && std::has_single_bit(divisor)) {
    Instruction simpler = instruction;
    simpler.b.value = wants_remainder ? divisor - 1 : static_cast<uint64_t>(std::countr_zero(divisor));
    return wants_remainder ? emit_binary(simpler, Inst::kIdAnd) : emit_shift(simpler, Inst::kIdShr);
  }
  divide_by_constant(code_, in_register(instruction.a, rcx), {divisor, is_signed, wants_remainder});
  set_result(instruction, rax);
}

void ProgramEmitter::emit_variable_division(const Instruction& instruction, bool is_signed,
                                            bool wants_remainder) {
  const Gp divisor = in_register(instruction.b, rcx);
  code_.test(divisor, divisor);
  code_.jz(target(instruction.label));
  load(rax, instruction.a);
  if (is_signed) {
    // INT64_MIN / -1 would trap.
    const Label by_minus_one = code_.newLabel();
    code_.cmp(divisor, -1);
    code_.je(by_minus_one);
    code_.cqo(rdx, rax);
    code_.idiv(rdx, rax, divisor);
    const Label done = code_.here();
    code_.out_of_line([&] {
      code_.bind(by_minus_one);
      code_.neg(rax);
      code_.xor_(edx, edx);
      code_.jmp(done);
    });
  } else {
    code_.xor_(edx, edx);
    code_.div(rdx, rax, divisor);
  }
  set_result(instruction, wants_remainder ? rdx : rax);
}

// Emits one instruction, so that a fix-up can name it.
void ProgramEmitter::extend(const Gp& to, const Operand& from, uint32_t width, bool is_signed) {
  const Operand source =
      from.isMem() ? Operand(part_of(from.as<Mem>(), 0, width)) : Operand(low_bytes(from.as<Gp>(), width));
  if (width == 8 || (width == 4 && !is_signed)) {
    code_.emit(Inst::kIdMov, low_bytes(to, width), source);
  } else if (is_signed) {
    code_.emit(width == 4 ? Inst::kIdMovsxd : Inst::kIdMovsx, to, source);
  } else {
    code_.emit(Inst::kIdMovzx, to.r32(), source);
  }
}

void ProgramEmitter::emit_extension(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  extend(result, in_register_or_memory(instruction.a, result), instruction.width,
         instruction.op == Op::sign_extend);
  set_result(instruction, result);
}

// Gives the state of the flags in which the instruction's condition holds.
CondCode ProgramEmitter::emit_comparison(const Instruction& instruction) {
  if (instruction.condition >= ir::Condition::float_equal) return emit_float_comparison(instruction);
  const bool swapped = is_constant(instruction.a);
  Operand left = in_register_or_memory(swapped ? instruction.b : instruction.a, scratch_);
  const Gp spare = left == scratch_ ? Gp(rdx) : scratch_;
  const Operand right = as_source(swapped ? instruction.a : instruction.b, spare);
  if (left.isMem() && right.isMem()) {
    code_.mov(scratch_, left.as<Mem>());
    left = scratch_;
  }
  code_.emit(Inst::kIdCmp, left, right);
  const CondCode holds = condition_code(instruction.condition);
  return swapped ? x86::reverseCond(holds) : holds;
}

void ProgramEmitter::emit_compare(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  code_.set(emit_comparison(instruction), result.r8());
  code_.movzx(result.r32(), result.r8());
  set_result(instruction, result);
}

}  // namespace weft::codegen

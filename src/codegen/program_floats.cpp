// Floats are computed in two borrowed vector registers. Legacy SSE leaves the upper parts of those alone.
#include "codegen/program.h"

namespace weft::codegen {
namespace {

using ir::Op;

constexpr x86::Xmm kLeft = xmm14;
constexpr x86::Xmm kRight = xmm15;
// Round to nearest, keep denormals, and mask every exception.
constexpr uint32_t kDefaultMxcsr = 0x1f80;

Mem saved_vector(uint32_t number) {
  return in_slot(WEFT_SLOT_OFFSET(scratch.saved_vectors) + (number - kLeft.id()) * 16, 16);
}

x86::CmpImm predicate(ir::Condition condition) {
  if (condition == ir::Condition::float_equal) return x86::CmpImm::kEQ;
  if (condition == ir::Condition::float_less) return x86::CmpImm::kLT;
  return condition == ir::Condition::float_less_or_equal ? x86::CmpImm::kLE : x86::CmpImm::kNEQ;
}

}  // namespace

void ProgramEmitter::save_float_state() {
  const Mem fresh_mxcsr = part_of(WEFT_SLOT(scratch.transfer), 0, 4);
  for (const x86::Xmm& reg : {kLeft, kRight}) code_.movups(saved_vector(reg.id()), reg);
  code_.stmxcsr(WEFT_SLOT(scratch.saved_mxcsr));
  code_.mov(fresh_mxcsr, kDefaultMxcsr);
  code_.ldmxcsr(fresh_mxcsr);
}

void ProgramEmitter::restore_float_state() {
  code_.ldmxcsr(WEFT_SLOT(scratch.saved_mxcsr));
  for (const x86::Xmm& reg : {kLeft, kRight}) code_.movups(reg, saved_vector(reg.id()));
}

void ProgramEmitter::load_float(const x86::Xmm& to, ir::Operand from) {
  code_.emit(Inst::kIdMovq, to, in_register_or_memory(from, scratch_));
}

void ProgramEmitter::set_float_result(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  code_.emit(instruction.width == 4 ? Inst::kIdMovd : Inst::kIdMovq, low_bytes(result, instruction.width),
             kLeft);
  set_result(instruction, result);
}

void ProgramEmitter::emit_float_binary(const Instruction& instruction, asmjit::InstId narrow,
                                       asmjit::InstId wide) {
  load_float(kLeft, instruction.a);
  load_float(kRight, instruction.b);
  code_.emit(instruction.width == 4 ? narrow : wide, kLeft, kRight);
  set_float_result(instruction);
}

void ProgramEmitter::emit_integer_to_float(const Instruction& instruction) {
  const bool is_narrow = instruction.width == 4;
  const asmjit::InstId convert = is_narrow ? Inst::kIdCvtsi2ss : Inst::kIdCvtsi2sd;
  const Label done = code_.newLabel();
  const Gp number = in_register(instruction.a, scratch_);
  code_.xorps(kLeft, kLeft);
  if (instruction.op == Op::unsigned_to_float) {
    const Label large = code_.newLabel();
    code_.test(number, number);
    code_.js(large);
    // Half of it converts as a signed number. Keeping its lowest bit makes that round as the whole would.
    code_.out_of_line([&] {
      code_.bind(large);
      code_.mov(rdx, number);
      code_.and_(edx, 1);
      code_.add(edx, edx);
      code_.or_(rdx, number);
      code_.shr(rdx, 1);
      code_.emit(convert, kLeft, rdx);
      code_.emit(is_narrow ? Inst::kIdAddss : Inst::kIdAddsd, kLeft, kLeft);
      code_.jmp(done);
    });
  }
  code_.emit(convert, kLeft, number);
  code_.bind(done);
  set_float_result(instruction);
}

void ProgramEmitter::emit_float_conversion(const Instruction& instruction) {
  const bool is_narrow = instruction.width == 4;
  load_float(kLeft, instruction.a);
  if (instruction.op == Op::float_resize) {
    code_.emit(is_narrow ? Inst::kIdCvtsd2ss : Inst::kIdCvtss2sd, kLeft, kLeft);
    return set_float_result(instruction);
  }
  const Gp result = result_register(instruction);
  code_.emit(is_narrow ? Inst::kIdCvttss2si : Inst::kIdCvttsd2si, result, kLeft);
  set_result(instruction, result);
}

x86::CondCode ProgramEmitter::emit_float_comparison(const Instruction& instruction) {
  load_float(kLeft, instruction.a);
  load_float(kRight, instruction.b);
  code_.emit(instruction.width == 4 ? Inst::kIdCmpss : Inst::kIdCmpsd, kLeft, kRight,
             Imm(predicate(instruction.condition)));
  code_.movd(scratch_.r32(), kLeft);
  code_.test(scratch_.r32(), scratch_.r32());
  return x86::CondCode::kNotZero;
}

void ProgramEmitter::emit_read_vector(const Instruction& instruction) {
  const Gp result = result_register(instruction);
  if (uses_floats_ && instruction.index >= kLeft.id()) {
    code_.mov(result, part_of(saved_vector(instruction.index), static_cast<size_t>(instruction.offset), 8));
  } else if (instruction.offset == 0) {
    code_.movq(result, x86::xmm(instruction.index));
  } else {
    code_.movhps(WEFT_SLOT(scratch.transfer), x86::xmm(instruction.index));
    code_.mov(result, WEFT_SLOT(scratch.transfer));
  }
  set_result(instruction, result);
}

// Unlike a load and a store, fxsave changes nothing in the x87 unit, and raises nothing if the stack is
// empty.
void ProgramEmitter::emit_read_x87(const Instruction& instruction) {
  constexpr size_t kFirstRegister = 32;
  const size_t image = WEFT_SLOT_OFFSET(scratch.fxsave_image);
  const size_t place = image + kFirstRegister + 16 * size_t{instruction.index};
  const Gp result = result_register(instruction);
  code_.fxsave(in_slot(image, 0));
  if (instruction.offset == 0) {
    code_.mov(result, in_slot(place, 8));
  } else {
    code_.movzx(result.r32(), in_slot(place + 8, 2));
  }
  set_result(instruction, result);
}

// As with fmin and fmax, a NaN is the least or the greatest only if there is nothing else.
void ProgramEmitter::update_float_total(trace::AggregateKind kind, ir::Operand value, const Mem& row) {
  const Mem total = part_of(row, offsetof(layout::Totals, value), 8);
  const Label replace = code_.newLabel();
  const Label done = code_.newLabel();
  code_.emit(Inst::kIdMovq, kLeft, in_register_or_memory(value, rdx));
  code_.movq(kRight, total);
  if (kind == trace::AggregateKind::sum) {
    code_.addsd(kLeft, kRight);
  } else {
    code_.cmp(part_of(row, offsetof(layout::Totals, count), 8), 0);
    code_.short_().je(replace);
    code_.ucomisd(kRight, kRight);
    code_.short_().jp(replace);
    kind == trace::AggregateKind::min ? code_.ucomisd(kRight, kLeft) : code_.ucomisd(kLeft, kRight);
    code_.short_().jbe(done);
  }
  code_.bind(replace);
  code_.movq(total, kLeft);
  code_.bind(done);
}

}  // namespace weft::codegen

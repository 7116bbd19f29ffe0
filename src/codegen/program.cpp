#include "codegen/program.h"

namespace weft::codegen {

using ir::Op;

namespace {

Mem local(uint32_t index) { return in_slot(WEFT_SLOT_OFFSET(locals) + index * sizeof(uint64_t), 8); }

}  // namespace

ProgramEmitter::ProgramEmitter(Emitter& code, const SavedState& saved, const ir::Program& program,
                               CallContext call)
    : code_(code),
      saved_(saved),
      program_(program),
      call_(call),
      scratch_(saved.scratch()),
      allocation_(allocate_registers(program, saved.allocatable())),
      uses_floats_(computes_with_floats(program)),
      reads_duration_(contains(program, Op::read_duration)),
      out_of_line_(code.current_section() == Section::hot ? find_failure_paths(program)
                                                          : std::vector<bool>(program.instructions.size())),
      labels_(program.label_count),
      checked_at_label_(program.label_count, UINT32_MAX) {
  for (Label& label : labels_) label = code.newLabel();
}

void ProgramEmitter::emit() {
  if (allocation_.spill_count > layout::kSpillSlots) {
    return code_.fail(
        error("codegen.too_many_values", {{"probe", program_.probe}, {"limit", layout::kSpillSlots}}));
  }
  if (uses_floats_) save_float_state();
  if (reads_duration_) code_.mov(WEFT_SLOT(scratch.now), 0);

  const Section main = code_.current_section();
  const std::vector<Instruction>& instructions = program_.instructions;
  for (size_t index = 0; index < instructions.size(); index++) {
    const Instruction& instruction = instructions[index];
    if (out_of_line_[index] && code_.current_section() == main) code_.switch_to(Section::side);
    if (instruction.op == Op::jump) {
      const Label label = target(instruction.label);
      if (!falls_to(index, instruction.label)) code_.jmp(label);
      checked_ = UINT32_MAX;
    } else {
      emit_instruction(instruction);
    }
    if (!out_of_line_[index] || (index + 1 < instructions.size() && out_of_line_[index + 1])) continue;
    const Label rejoin = code_.newLabel();
    if (instruction.op != Op::jump) code_.jmp(rejoin);
    code_.switch_to(main);
    code_.bind(rejoin);
  }
  if (uses_floats_) restore_float_state();
}

// Whether no code comes between the instruction and the label.
bool ProgramEmitter::falls_to(size_t index, ir::Label label) const {
  if (out_of_line_[index]) return false;
  while (++index < program_.instructions.size()) {
    const Instruction& next = program_.instructions[index];
    if (out_of_line_[index]) continue;
    if (next.op != Op::label) return false;
    if (next.label == label) return true;
  }
  return false;
}

void ProgramEmitter::emit_instruction(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::move:
      return set_result(instruction, in_register(instruction.a, result_register(instruction)));
    case Op::add:
      return emit_binary(instruction, Inst::kIdAdd);
    case Op::subtract:
      return emit_binary(instruction, Inst::kIdSub);
    case Op::multiply:
      return emit_binary(instruction, Inst::kIdImul);
    case Op::bit_and:
      return emit_binary(instruction, Inst::kIdAnd);
    case Op::bit_or:
      return emit_binary(instruction, Inst::kIdOr);
    case Op::bit_xor:
      return emit_binary(instruction, Inst::kIdXor);
    case Op::shift_left:
      return emit_shift(instruction, Inst::kIdShl);
    case Op::shift_right_signed:
      return emit_shift(instruction, Inst::kIdSar);
    case Op::shift_right_unsigned:
      return emit_shift(instruction, Inst::kIdShr);
    case Op::divide_signed:
    case Op::divide_unsigned:
    case Op::remainder_signed:
    case Op::remainder_unsigned:
      return emit_division(instruction);
    case Op::sign_extend:
    case Op::zero_extend:
      return emit_extension(instruction);
    case Op::compare:
      return emit_compare(instruction);
    case Op::highest_bit:
      code_.bsr(result_register(instruction), in_register(instruction.a, result_register(instruction)));
      return set_result(instruction, result_register(instruction));
    case Op::float_add:
      return emit_float_binary(instruction, Inst::kIdAddss, Inst::kIdAddsd);
    case Op::float_subtract:
      return emit_float_binary(instruction, Inst::kIdSubss, Inst::kIdSubsd);
    case Op::float_multiply:
      return emit_float_binary(instruction, Inst::kIdMulss, Inst::kIdMulsd);
    case Op::float_divide:
      return emit_float_binary(instruction, Inst::kIdDivss, Inst::kIdDivsd);
    case Op::signed_to_float:
    case Op::unsigned_to_float:
      return emit_integer_to_float(instruction);
    case Op::float_to_signed:
    case Op::float_resize:
      return emit_float_conversion(instruction);
    case Op::load:
      return emit_load(instruction);
    case Op::read_vector:
      return emit_read_vector(instruction);
    case Op::read_x87:
      return emit_read_x87(instruction);
    case Op::read_thread_pointer:
      return emit_read_thread_pointer(instruction);
    case Op::read_builtin:
      return emit_read_builtin(instruction);
    case Op::string_equals:
      return emit_string_equals(instruction);
    case Op::get_variable:
      code_.mov(result_register(instruction), variable(instruction.index));
      return set_result(instruction, result_register(instruction));
    case Op::get_local:
      code_.mov(result_register(instruction), local(instruction.index));
      return set_result(instruction, result_register(instruction));
    case Op::set_local:
      return store(local(instruction.index), instruction.a);
    case Op::buffer_address:
      return emit_buffer_address(instruction, instruction.index);
    case Op::put_in_buffer:
      return emit_put_in_buffer(instruction);
    case Op::stack_to_buffer:
      return emit_stack_to_buffer(instruction);
    case Op::begin_entry:
      return emit_begin_entry(instruction);
    case Op::put_entry_word:
      return store(in_slot(WEFT_SLOT_OFFSET(scratch.entry) + static_cast<size_t>(instruction.offset), 8),
                   instruction.a);
    case Op::put_entry_text:
      return emit_put_entry_text(instruction);
    case Op::map_get:
      return emit_map_get(instruction);
    case Op::map_set:
    case Op::map_add:
    case Op::map_take:
    case Op::map_swap:
      return emit_map_change(instruction);
    case Op::forget_name:
      return void(code_.mov(WEFT_SLOT(thread.name_version), 0));
    case Op::add_to_variable:
      return emit_add_to_variable(instruction);
    case Op::exchange_variable:
      return emit_exchange_variable(instruction);
    case Op::set_variable:
    case Op::stop:
    case Op::snapshot:
    case Op::note_libraries:
      return emit_unless_muted(instruction);
    case Op::save_at_entry:
    case Op::save_entry_time:
      return emit_save_at_entry(instruction);
    case Op::read_entry:
    case Op::read_duration:
      return emit_read_entry(instruction);
    case Op::label:
      return emit_label(instruction.label);
    case Op::jump:
      return;
    case Op::loop:
      checked_ = 0;
      return emit_label(instruction.label);
    case Op::repeat:
      code_.emit(Inst::kIdDec, place(instruction.a).operand);
      code_.jnz(labels_[instruction.label]);
      return;
    case Op::branch: {
      const x86::CondCode holds = emit_comparison(instruction);
      code_.j(instruction.negated ? x86::negateCond(holds) : holds, target(instruction.label));
      return;
    }
    case Op::begin_event:
      return emit_begin_event(instruction);
    case Op::begin_key:
      return emit_begin_key(instruction);
    case Op::put:
      return emit_put(instruction);
    case Op::put_memory:
    case Op::copy_to_tail:
      return emit_put_memory(instruction);
    case Op::put_string:
    case Op::put_stack:
      return emit_put_tail(instruction);
    case Op::tail_position:
    case Op::seek:
    case Op::put_at:
    case Op::put_span:
      return emit_tail_piece(instruction);
    case Op::end_event:
      return emit_end_event();
    case Op::aggregate:
      return emit_aggregate(instruction);
    case Op::count_fault:
      return count(offsetof(layout::ProbeCounters, faults));
    case Op::note_signal_mask:
      return store(WEFT_SLOT(thread.signal_mask), instruction.a);
  }
}

void ProgramEmitter::emit_label(ir::Label label) {
  checked_ &= checked_at_label_[label];
  code_.bind(labels_[label]);
}

Label ProgramEmitter::target(ir::Label label) {
  checked_at_label_[label] &= checked_;
  return labels_[label];
}

ValueOperand ProgramEmitter::place(ir::Operand operand) const {
  if (operand.kind == ir::Operand::Kind::reg)
    return saved_.program_register(static_cast<Register>(operand.value));
  if (operand.kind != ir::Operand::Kind::temp) return {Imm(operand.value)};
  const Home home = allocation_.temps[operand.value];
  if (home.spilled) return {in_slot(WEFT_SLOT_OFFSET(scratch.spills) + home.number * sizeof(uint64_t), 8)};
  return {x86::gpq(home.number)};
}

Gp ProgramEmitter::in_register(ir::Operand operand, const Gp& spare) {
  const ValueOperand from = place(operand);
  if (from.operand.isReg()) return from.operand.as<Gp>();
  load_place(code_, spare, from);
  return spare;
}

asmjit::Operand ProgramEmitter::in_register_or_memory(ir::Operand operand, const Gp& spare) {
  const ValueOperand from = place(operand);
  if (from.operand.isMem() && !from.is_address) return from.operand;
  return in_register(operand, spare);
}

asmjit::Operand ProgramEmitter::as_source(ir::Operand operand, const Gp& spare) {
  if (operand.kind == ir::Operand::Kind::constant && fits_int32(operand.value)) return Imm(operand.value);
  return in_register_or_memory(operand, spare);
}

Gp ProgramEmitter::result_register(const Instruction& instruction) const {
  const Home home = allocation_.temps[instruction.result];
  return home.spilled ? scratch_ : Gp(x86::gpq(home.number));
}

void ProgramEmitter::set_result(const Instruction& instruction, const Gp& from) {
  const ir::Operand result = ir::Operand::temp(instruction.result);
  const Operand home = place(result).operand;
  if (home != from) code_.emit(Inst::kIdMov, home, from);
  checked_ &= ~check_bit(result);
}

void ProgramEmitter::store(const Mem& to, ir::Operand from) {
  if (from.kind == ir::Operand::Kind::constant && (to.size() < 8 || fits_int32(from.value))) {
    const unsigned unused_bits = 64 - 8 * to.size();
    code_.mov(to, Imm(static_cast<int64_t>(from.value << unused_bits) >> unused_bits));
    return;
  }
  code_.mov(to, low_bytes(in_register(from, scratch_), to.size()));
}

}  // namespace weft::codegen

// The instructions for buffers, and for the entries of maps.
#include <algorithm>

#include "codegen/program.h"
#include "lang/ir_properties.h"

namespace weft::codegen {
namespace {

using ir::Op;

static_assert(ir::kTextBuffers == layout::kTextBuffers && ir::kLocals == layout::kLocals);
static_assert(WEFT_SLOT_OFFSET(scratch.texts) + ir::kStackBuffer * kTextBufferSize ==
              WEFT_SLOT_OFFSET(scratch.entry));

uint32_t buffer_place(uint32_t index) { return WEFT_SLOT_OFFSET(scratch.texts) + index * kTextBufferSize; }
uint32_t text_place(uint32_t index) { return buffer_place(index) + uint32_t{sizeof(uint64_t)}; }

MapChange change_for(const ir::Instruction& instruction) {
  if (instruction.op == Op::map_swap)
    return instruction.b.kind == ir::Operand::Kind::none ? MapChange::set_if_absent : MapChange::set_if_equal;
  return instruction.op == Op::map_set   ? MapChange::set
         : instruction.op == Op::map_add ? MapChange::add
                                         : MapChange::take;
}

}  // namespace

const ir::MapShape& ProgramEmitter::map_of(const Instruction& instruction) const {
  return *std::ranges::find(program_.maps, instruction.index, &ir::MapShape::id);
}

void ProgramEmitter::emit_buffer_address(const Instruction& instruction, uint32_t buffer) {
  const Gp result = result_register(instruction);
  code_.mov(result, WEFT_SLOT(thread.self));
  code_.add(result, text_place(buffer));
  set_result(instruction, result);
}

void ProgramEmitter::emit_put_in_buffer(const Instruction& instruction) {
  const size_t place = text_place(instruction.index) + static_cast<size_t>(instruction.offset);
  store(instruction.b.kind == ir::Operand::Kind::constant
            ? in_slot(place + instruction.b.value, instruction.width)
            : in_slot(in_register(instruction.b, rdx), place, instruction.width),
        instruction.a);
}

// The routines append to the tail of a record, and one may be open.
void ProgramEmitter::with_tail_at_ecx(const std::function<void()>& emit_call) {
  code_.mov(eax, WEFT_SLOT(scratch.tail));
  code_.mov(WEFT_SLOT(scratch.saved_tail), eax);
  code_.mov(WEFT_SLOT(scratch.tail), ecx);
  emit_call();
  code_.mov(ecx, WEFT_SLOT(scratch.saved_tail));
  code_.mov(WEFT_SLOT(scratch.tail), ecx);
}

void ProgramEmitter::emit_stack_to_buffer(const Instruction& instruction) {
  code_.mov(ecx, text_place(ir::kStackBuffer));
  with_tail_at_ecx([&] {
    load_stack_arguments(instruction);
    code_.mov(ecx, kMaxEntrySize - sizeof(uint64_t));
    call_routine(code_, Routine::append_stack);
  });
  static_assert(static_cast<int>(trace::ValueStatus::truncated) == 1);
  code_.add(eax, edx);
  set_result(instruction, rax);
}

void ProgramEmitter::emit_begin_entry(const Instruction& instruction) {
  const ir::MapShape& map = map_of(instruction);
  if (!map.has_text_keys() && map.value != ir::Datum::text) return;
  code_.mov(WEFT_SLOT(scratch.key_size), map.size_of_words());
  code_.mov(WEFT_SLOT(scratch.entry_size), map.size_of_words());
}

void ProgramEmitter::emit_put_entry_text(const Instruction& instruction) {
  constexpr uint32_t kEntry = WEFT_SLOT_OFFSET(scratch.entry);
  const ir::MapShape& map = map_of(instruction);
  code_.mov(ecx, WEFT_SLOT(scratch.entry_size));
  code_.add(ecx, kEntry + sizeof(uint64_t));
  with_tail_at_ecx([&] {
    load_string_arguments(instruction);
    code_.mov(ecx, instruction.size);
    append_string(instruction);
    code_.mov(in_slot(rcx, 0, 8).cloneAdjusted(-8), rdx);
    code_.mov(ecx, WEFT_SLOT(scratch.tail));
    code_.sub(ecx, kEntry);
    code_.mov(WEFT_SLOT(scratch.entry_size), ecx);
    if (static_cast<uint32_t>(instruction.offset) != map.offset_of(map.keys.size()))
      code_.mov(WEFT_SLOT(scratch.key_size), ecx);
  });
  code_.cmp(eax, trace::ValueStatus::present);
  code_.jne(target(instruction.label));
}

// In one piece, since it is about to be read so.
void ProgramEmitter::put_entry_header(const ir::MapShape& map) {
  static_assert(offsetof(EntryHeader, key_size) == 2 && offsetof(EntryHeader, map) == 4);
  const bool is_text = map.value == ir::Datum::text;
  const uint64_t words = map.size_of_words();
  if (!map.has_text_keys() && !is_text) {
    code_.mov(rax, uint64_t{map.id} << 32 | words << 16 | (words + 8));
  } else {
    code_.mov(rax, uint64_t{map.id} << 32 | (is_text ? 0 : 8));
    code_.mov(ecx, WEFT_SLOT(scratch.key_size));
    code_.shl(ecx, 16);
    code_.add(ecx, WEFT_SLOT(scratch.entry_size));
    code_.add(rax, rcx);
  }
  code_.mov(in_slot(WEFT_SLOT_OFFSET(scratch.entry), 8), rax);
}

void ProgramEmitter::emit_map_get(const Instruction& instruction) {
  const bool is_text = map_of(instruction).value == ir::Datum::text;
  put_entry_header(map_of(instruction));
  code_.mov(eax, is_text ? buffer_place(instruction.size) : 0);
  call_routine(code_, Routine::find_entry);
  code_.cmp(edx, MapOutcome::done);
  code_.jne(target(instruction.label));
  is_text ? emit_buffer_address(instruction, instruction.size) : set_result(instruction, rax);
}

void ProgramEmitter::emit_map_change(const Instruction& instruction) {
  const ir::MapShape& map = map_of(instruction);
  const Label done = code_.newLabel();
  const Label is_not_done = code_.newLabel();
  code_.xor_(eax, eax);
  code_.cmp(WEFT_SLOT(thread.muted), 0);
  code_.jne(done);
  put_entry_header(map);
  if (instruction.a.kind != ir::Operand::Kind::none) {
    load(rax, instruction.a);
  } else if (instruction.op == Op::map_set) {
    code_.mov(eax, WEFT_SLOT(scratch.key_size));
    code_.mov(rax, in_slot(rax, WEFT_SLOT_OFFSET(scratch.entry), 8));
  }
  if (instruction.b.kind != ir::Operand::Kind::none) load(rdx, instruction.b);
  code_.mov(ecx, change_for(instruction));
  call_routine(code_, Routine::change_entry);
  code_.cmp(edx, MapOutcome::refused);
  if (instruction.op == Op::map_swap) code_.je(target(instruction.label));
  code_.ja(is_not_done);
  code_.bind(done);
  if (ir::writes_result(instruction.op)) set_result(instruction, rax);
  code_.out_of_line([&] {
    code_.bind(is_not_done);
    count(offsetof(layout::ProbeCounters, lost_entries));
    code_.jmp(done);
  });
}

}  // namespace weft::codegen

// The instructions that write events and keys.
#include <algorithm>

#include "codegen/program.h"

namespace weft::codegen {
namespace {

// Far enough ahead for a cache line to come back from the reader's core.
constexpr size_t kPrefetchDistance = 512;

bool has_tail(const ir::RecordShape& shape) { return shape.max_size > shape.fixed_size; }

}  // namespace

ir::RecordShape ProgramEmitter::shape(uint32_t schema) {
  const auto found = std::ranges::find(program_.records, schema, &ir::RecordShape::schema);
  if (found != program_.records.end()) return *found;
  code_.fail(error("codegen.not_provided", {{"needs", "RecordShape"}}));
  return {};
}

Mem ProgramEmitter::in_record(size_t offset, size_t size) const {
  if (record_register_) return in_slot(*record_register_, offset, size);
  return in_slot(WEFT_SLOT_OFFSET(scratch.key) + offset, size);
}

void ProgramEmitter::record_place(const Gp& to, size_t offset) {
  if (record_register_) {
    code_.lea(to, x86::ptr(*record_register_, static_cast<int32_t>(offset)));
  } else {
    code_.mov(to, WEFT_SLOT_OFFSET(scratch.key) + offset);
  }
}

void ProgramEmitter::begin_tail() {
  record_place(eax, record_.fixed_size);
  code_.mov(WEFT_SLOT(scratch.tail), eax);
}

void ProgramEmitter::emit_begin_event(const Instruction& instruction) {
  record_ = shape(instruction.index);
  record_register_ = x86::gpq(allocation_.record_registers[events_begun_++]);
  reserve_room(instruction);
  if (code_.environment().has_event_limit && !record_.follows_event) {
    call_routine(code_, Routine::take_ticket);
    code_.test(eax, eax);
    code_.jz(target(instruction.label));
  }
  code_.prefetchw(in_record(kPrefetchDistance, 1));
  stamp_record();
  code_.mov(in_record(offsetof(RecordHeader, schema), 4), record_.schema);
  // A 16-bit constant stalls Intel's decoders. The two bytes behind the size have not been put yet.
  code_.mov(in_record(offsetof(RecordHeader, size), 4), record_.fixed_size);
  if (has_tail(record_)) begin_tail();
}

void ProgramEmitter::reserve_room(const Instruction& instruction) {
  const Gp record = record_register_->r32();
  const Label block_is_full = code_.newLabel();
  code_.mov(record, WEFT_SLOT(ring.cursor));
  record_place(eax, record_.max_size);
  code_.cmp(eax, WEFT_SLOT(ring.limit));
  code_.ja(block_is_full);
  const Label has_room = code_.here();
  code_.out_of_line([&] {
    code_.bind(block_is_full);
    call_routine(code_, Routine::next_block);
    code_.mov(record, eax);
    code_.test(eax, eax);
    code_.jnz(has_room);
    if (!record_.follows_event) count(offsetof(layout::ProbeCounters, lost_ring_full));
    code_.jmp(target(instruction.label));
  });
}

void ProgramEmitter::stamp_record() {
  code_.mov(part_of(WEFT_SLOT(ring.head), 4, 1), 1);
  code_.read_ordered_ticks_to_rax();
  code_.mov(in_record(offsetof(RecordHeader, ticks), 8), rax);
  if (!reads_duration_) return;
  // The stamp also ends the duration, unless that was read before.
  code_.mov(rdx, WEFT_SLOT(scratch.now));
  code_.test(rdx, rdx);
  code_.cmovz(rdx, rax);
  code_.mov(WEFT_SLOT(scratch.now), rdx);
}

void ProgramEmitter::emit_end_event() {
  const Gp record = *record_register_;
  if (has_tail(record_)) {
    code_.mov(eax, WEFT_SLOT(scratch.tail));
    code_.sub(eax, record.r32());
    code_.mov(in_record(offsetof(RecordHeader, size), 2), ax);
    code_.add(record.r32(), eax);
  } else {
    code_.add(record.r32(), record_.fixed_size);
  }
  code_.mov(WEFT_SLOT(ring.cursor), record.r32());
  code_.mov(WEFT_SLOT(ring.head), record);
  if (code_.environment().geometry.overwrites) {
    code_.inc(WEFT_SLOT(flight.records));
    if (record_.follows_event) {
      code_.inc(WEFT_SLOT(flight.marks));
    } else {
      count(offsetof(layout::ProbeCounters, recorded));
    }
  }
  record_register_.reset();
}

void ProgramEmitter::emit_begin_key(const Instruction& instruction) {
  record_ = shape(instruction.index);
  code_.mov(rax, record_.schema | uint64_t{record_.fixed_size} << 32);
  code_.mov(in_record(offsetof(RecordHeader, schema), 8), rax);
  for (size_t offset = 16; offset < record_.fixed_size; offset += 8) code_.mov(in_record(offset, 8), 0);
  if (has_tail(record_)) begin_tail();
}

void ProgramEmitter::emit_put(const Instruction& instruction) {
  const auto offset = static_cast<size_t>(instruction.offset);
  if (record_register_ || instruction.width == 8)
    return store(in_record(offset, instruction.width), instruction.a);
  put_field(offset, instruction.width, in_register(instruction.a, scratch_));
}

// A key is about to be read by words, and the CPU stalls on a word that was just written in pieces.
void ProgramEmitter::put_field(size_t offset, size_t width, const Gp& value) {
  const size_t first_bit = offset % 8 * 8;
  const size_t bits = width * 8;
  if (record_register_ || first_bit + bits > 64)
    return void(code_.mov(in_record(offset, width), low_bytes(value, width)));
  const Mem word = in_record(round_down(offset, 8), 8);
  code_.mov(rdx, word);
  if (first_bit != 0) code_.ror(rdx, first_bit);
  code_.shrd(rdx, value, bits);
  if (first_bit + bits != 64) code_.rol(rdx, first_bit + bits);
  code_.mov(word, rdx);
}

void ProgramEmitter::emit_put_memory(const Instruction& instruction) {
  if (instruction.op == ir::Op::put_memory && instruction.size == 0) return;
  load(rax, instruction.a);
  if (instruction.op == ir::Op::put_memory) {
    record_place(edx, static_cast<size_t>(instruction.offset));
    code_.mov(ecx, instruction.size);
  } else {
    code_.mov(edx, WEFT_SLOT(scratch.tail));
    load(rcx, instruction.b);
  }
  const Label unreadable = target(instruction.label);
  emit_suspendable(
      instruction, x86::ptr(rax), [&] { call_routine(code_, Routine::copy_memory); },
      [&] { code_.jmp(unreadable); });
  code_.test(eax, eax);
  code_.jz(unreadable);
}

void ProgramEmitter::load_stack_arguments(const Instruction& instruction) {
  store(WEFT_SLOT(scratch.unwind_rsp), ir::Operand::reg(Register::rsp));
  store(WEFT_SLOT(scratch.unwind_rbp), ir::Operand::reg(Register::rbp));
  store(WEFT_SLOT(scratch.unwind_rbx), ir::Operand::reg(Register::rbx));
  load(rax, instruction.a);
}

// With the routine's arguments in place.
void ProgramEmitter::append_string(const Instruction& instruction) {
  const Routine routine = instruction.exact_length ? Routine::append_bytes : Routine::append_string;
  const Label appended = code_.newLabel();
  emit_suspendable(
      instruction, x86::ptr(rax), [&] { call_routine(code_, routine); },
      [&] {
        code_.mov(eax, trace::ValueStatus::suspended);
        code_.mov(ecx, WEFT_SLOT(scratch.tail));
        code_.xor_(edx, edx);
        code_.jmp(appended);
      });
  code_.bind(appended);
}

void ProgramEmitter::emit_put_tail(const Instruction& instruction) {
  const bool is_stack = instruction.op == ir::Op::put_stack;
  if (!has_tail(record_)) begin_tail();  // for the span of a tail that is always empty
  is_stack ? load_stack_arguments(instruction) : load_string_arguments(instruction);
  code_.mov(ecx, instruction.size);
  is_stack ? call_routine(code_, Routine::append_stack) : append_string(instruction);

  static_assert(offsetof(TailSpan, size) == 2 && sizeof(TailSpan) == 4);
  code_.shl(edx, 16);
  code_.add(ecx, edx);
  record_place(edx, 0);
  code_.sub(ecx, edx);
  put_field(static_cast<size_t>(instruction.offset), sizeof(TailSpan), rcx);
  set_result(instruction, rax);
}

// A position is an offset in the slot.
void ProgramEmitter::emit_tail_piece(const Instruction& instruction) {
  const auto offset = static_cast<size_t>(instruction.offset);
  if (instruction.op == ir::Op::tail_position) {
    code_.mov(result_register(instruction).r32(), WEFT_SLOT(scratch.tail));
    set_result(instruction, result_register(instruction));
  } else if (instruction.op == ir::Op::seek) {
    store(WEFT_SLOT(scratch.tail), instruction.a);
  } else if (instruction.op == ir::Op::put_at) {
    store(in_slot(in_register(instruction.b, rdx), offset, instruction.width), instruction.a);
  } else {
    load(rcx, instruction.b);
    code_.shl(ecx, 16);
    code_.add(ecx, in_register(instruction.a, rax).r32());
    record_place(edx, 0);
    code_.sub(ecx, edx);
    put_field(offset, sizeof(TailSpan), rcx);
  }
}

}  // namespace weft::codegen

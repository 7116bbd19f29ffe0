// The instructions that write events and keys, and that aggregate.
#include <algorithm>

#include "codegen/program.h"

namespace weft::codegen {
namespace {

using trace::AggregateKind;

// Far enough ahead for a cache line to come back from the reader's core.
constexpr size_t kPrefetchDistance = 512;
constexpr size_t kZeroBucket = 1;

bool has_tail(const ir::RecordShape& shape) { return shape.max_size > shape.fixed_size; }

// Both give the highest power of two that the number reaches: -1 if it is less than 1, and -2 if negative.
void emit_power_of_integer(Emitter& code, const Gp& power, const Gp& number, bool is_signed) {
  const Label not_positive = code.newLabel();
  code.test(number, number);
  code.j(is_signed ? x86::CondCode::kSignedLE : x86::CondCode::kZero, not_positive);
  code.bsr(power, number);
  const Label found = code.here();
  code.out_of_line([&] {
    code.bind(not_positive);
    code.mov(power, number);
    code.sar(power, 63);
    code.dec(power);
    code.jmp(found);
  });
}

void emit_power_of_float(Emitter& code, const Gp& power, const Gp& bits) {
  constexpr int kFractionBits = 52;
  constexpr int kExponentBias = 1023;
  constexpr int kHighestPower = 62;
  const Label is_outside = code.newLabel();
  code.mov(power, bits);
  code.sar(power, kFractionBits);
  code.sub(power, kExponentBias);
  code.cmp(power, kHighestPower);
  code.ja(is_outside);
  const Label found = code.here();
  code.out_of_line([&] {
    code.bind(is_outside);
    code.mov(power, kHighestPower);
    code.jg(found);
    // Minus zero is the one number with a sign that is not negative, and taking 1 from its bits overflows.
    code.mov(power, -1);
    code.cmp(bits, 1);
    code.jns(found);
    code.test(bits, bits);
    code.jz(found);
    code.dec(power);
    code.jmp(found);
  });
}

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

void ProgramEmitter::emit_put_tail(const Instruction& instruction) {
  Routine routine = instruction.exact_length ? Routine::append_bytes : Routine::append_string;
  if (!has_tail(record_)) begin_tail();  // for the span of a tail that is always empty
  if (instruction.op == ir::Op::put_stack) {
    routine = Routine::append_stack;
    store(WEFT_SLOT(scratch.unwind_rsp), ir::Operand::reg(Register::rsp));
    store(WEFT_SLOT(scratch.unwind_rbp), ir::Operand::reg(Register::rbp));
    store(WEFT_SLOT(scratch.unwind_rbx), ir::Operand::reg(Register::rbx));
    load(rax, instruction.a);
  } else {
    load_string_arguments(instruction);
  }
  code_.mov(ecx, instruction.size);
  const auto emit_call = [&] { call_routine(code_, routine); };
  if (routine == Routine::append_stack) {
    emit_call();
  } else {
    const Label appended = code_.newLabel();
    emit_suspendable(instruction, x86::ptr(rax), emit_call, [&] {
      code_.mov(eax, trace::ValueStatus::suspended);
      code_.mov(ecx, WEFT_SLOT(scratch.tail));
      code_.xor_(edx, edx);
      code_.jmp(appended);
    });
    code_.bind(appended);
  }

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

// Overwrites rax if they are not in the slot.
Mem ProgramEmitter::find_totals(const layout::TablePlace& table) {
  if (table.offset < code_.environment().geometry.totals_in_slot)
    return in_slot(WEFT_SLOT_OFFSET(totals) + table.offset, 8);
  const size_t tally = layout::kCountersSize + table.offset;
  const Label has_no_page = code_.newLabel();
  code_.mov(eax, in_slot(WEFT_SLOT_OFFSET(tally_pages) + tally / kPageSize * sizeof(uint32_t), 4));
  code_.test(eax, eax);
  code_.jz(has_no_page);
  code_.add(eax, tally % kPageSize);
  const Label found = code_.here();
  code_.out_of_line([&] {
    code_.bind(has_no_page);
    code_.mov(eax, tally);
    saved_.below_red_zone(code_, [&] { call_routine(code_, Routine::find_tally); });
    code_.jmp(found);
  });
  return in_slot(rax, 0, 8);
}

// The row is at rax, so what updates it uses rcx and rdx.
Mem ProgramEmitter::find_keyed_row(const layout::TablePlace& table) {
  if (has_tail(record_)) {
    code_.mov(eax, WEFT_SLOT(scratch.tail));
    code_.sub(eax, WEFT_SLOT_OFFSET(scratch.key));
    put_field(offsetof(RecordHeader, size), 2, rax);
  }
  if (find_totals(table).hasBase()) {
    code_.mov(edx, eax);
  } else {
    code_.mov(edx, WEFT_SLOT_OFFSET(totals) + table.offset);
  }
  code_.mov(ecx, layout::row_size(table.histogram));
  call_routine(code_, Routine::find_row);
  return in_slot(rax, 0, 8);
}

void ProgramEmitter::emit_aggregate(const Instruction& instruction) {
  const layout::TableSpace* tables = code_.environment().tables;
  const layout::TablePlace* table = tables != nullptr ? tables->find(instruction.index) : nullptr;
  const auto aggregation =
      std::ranges::find(program_.aggregations, instruction.index, &trace::Aggregation::schema);
  if (table == nullptr || aggregation == program_.aggregations.end() ||
      table->histogram != (aggregation->kind == AggregateKind::hist)) {
    return code_.fail(error("codegen.not_provided", {{"needs", "TablePlace"}}));
  }
  const Mem row = table->keyed ? find_keyed_row(*table) : find_totals(*table);
  if (table->histogram) return update_histogram(aggregation->number, instruction.a, row);
  if (aggregation->kind != AggregateKind::count) {
    if (aggregation->number == trace::NumberKind::floating) {
      update_float_total(aggregation->kind, instruction.a, row);
    } else {
      update_integer_total(*aggregation, instruction.a, row);
    }
  }
  // Last, so that a reader who sees a count also sees a value.
  code_.inc(part_of(row, offsetof(layout::Totals, count), 8));
}

void ProgramEmitter::update_histogram(trace::NumberKind kind, ir::Operand value, const Mem& row) {
  constexpr size_t kSum = offsetof(layout::HistogramRow, sum);
  const bool is_float = kind == trace::NumberKind::floating;
  if (is_float)
    update_float_total(AggregateKind::sum, value, part_of(row, kSum - offsetof(layout::Totals, value), 8));
  const Gp power = row.hasBase() ? Gp(rcx) : scratch_;
  const Gp number = in_register(value, rdx);
  if (is_float) {
    emit_power_of_float(code_, power, number);
  } else {
    code_.add(part_of(row, kSum, 8), number);
    emit_power_of_integer(code_, power, number, kind == trace::NumberKind::signed_integer);
  }
  Mem counter = part_of(row, (kZeroBucket + 1) * sizeof(uint64_t), 8);
  counter.setIndex(power, 3);
  code_.inc(counter);
}

void ProgramEmitter::update_integer_total(const trace::Aggregation& aggregation, ir::Operand value,
                                          const Mem& row) {
  const Mem total = part_of(row, offsetof(layout::Totals, value), 8);
  const Gp number = in_register(value, row.hasBase() ? Gp(rdx) : scratch_);
  if (aggregation.kind == AggregateKind::sum) {
    code_.add(total, number);
    return;
  }
  const bool is_signed = aggregation.number == trace::NumberKind::signed_integer;
  const x86::CondCode less = is_signed ? x86::CondCode::kSignedLT : x86::CondCode::kUnsignedLT;
  const Label replace = code_.newLabel();
  code_.cmp(part_of(row, offsetof(layout::Totals, count), 8), 0);
  code_.je(replace);
  code_.cmp(number, total);
  code_.j(aggregation.kind == AggregateKind::min ? less : x86::reverseCond(less), replace);
  const Label done = code_.here();
  code_.out_of_line([&] {
    code_.bind(replace);
    code_.mov(total, number);
    code_.jmp(done);
  });
}

}  // namespace weft::codegen

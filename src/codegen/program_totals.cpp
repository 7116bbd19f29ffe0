// The instructions that aggregate.
#include <algorithm>

#include "codegen/program.h"

namespace weft::codegen {
namespace {

using trace::AggregateKind;

constexpr size_t kZeroBucket = 1;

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
  if (record_.max_size > record_.fixed_size) {
    code_.mov(eax, WEFT_SLOT(scratch.tail));
    code_.sub(eax, WEFT_SLOT_OFFSET(scratch.key));
    put_field(offsetof(RecordHeader, size), 2, rax);
  }
  if (find_totals(table).hasBase()) {
    code_.mov(edx, eax);
  } else {
    code_.mov(edx, WEFT_SLOT_OFFSET(totals) + table.offset);
  }
  code_.mov(ecx, layout::row_size(table.kind));
  call_routine(code_, Routine::find_row);
  return in_slot(rax, 0, 8);
}

Mem ProgramEmitter::find_cached_row(const layout::TablePlace& table, ir::Operand bucket) {
  const auto find_cache = [&] {
    Mem cache = part_of(find_totals(table), sizeof(layout::KeyedUse), 4);
    load(rdx, bucket);
    code_.shr(edx, kQuantileBits);
    code_.mov(ecx, edx);
    code_.inc(edx);
    code_.and_(ecx, layout::kCachedRows - 1);
    cache.setIndex(rcx, 3);
    return cache;
  };
  const Label is_cached = code_.newLabel();
  const Label found = code_.newLabel();
  const Mem cache = find_cache();
  code_.cmp(edx, cache);
  code_.je(is_cached);
  find_keyed_row(table);
  code_.cmp(eax, WEFT_SLOT_OFFSET(scratch.discarded_row));
  code_.je(found);
  code_.mov(WEFT_SLOT(scratch.transfer), rax);
  const Mem vacated = find_cache();
  code_.mov(vacated, edx);
  code_.mov(rdx, WEFT_SLOT(scratch.transfer));
  code_.mov(part_of(vacated, offsetof(layout::CachedRow, row), 4), edx);
  code_.mov(eax, edx);
  code_.jmp(found);
  code_.bind(is_cached);
  code_.mov(eax, part_of(cache, offsetof(layout::CachedRow, row), 4));
  code_.bind(found);
  return in_slot(rax, 0, 8);
}

void ProgramEmitter::update_quantiles(trace::NumberKind kind, const Instruction& instruction,
                                      const Mem& row) {
  constexpr size_t kSum = offsetof(layout::HistogramRow, sum);
  if (kind == trace::NumberKind::floating)
    update_float_total(AggregateKind::sum, instruction.a,
                       part_of(row, kSum - offsetof(layout::Totals, value), 8));
  load(rdx, instruction.a);
  if (kind != trace::NumberKind::floating) code_.add(part_of(row, kSum, 8), rdx);
  for (const size_t extreme : {kGreatestBits, kGreatestComplement}) {
    const Mem greatest = part_of(row, extreme * sizeof(uint64_t), 8);
    if (extreme == kGreatestComplement) code_.not_(rdx);
    code_.mov(rcx, greatest);
    code_.cmp(rcx, rdx);
    code_.cmovb(rcx, rdx);
    code_.mov(greatest, rcx);
  }
  load(rcx, instruction.b);
  code_.and_(ecx, kQuantileBuckets - 1);
  Mem counter = row;
  counter.setIndex(rcx, 3);
  code_.inc(counter);
}

void ProgramEmitter::emit_aggregate(const Instruction& instruction) {
  const layout::TableSpace* tables = code_.environment().tables;
  const layout::TablePlace* table = tables != nullptr ? tables->find(instruction.index) : nullptr;
  const auto aggregation =
      std::ranges::find(program_.aggregations, instruction.index, &trace::Aggregation::schema);
  if (table == nullptr || aggregation == program_.aggregations.end() ||
      table->kind != row_kind_of(aggregation->kind)) {
    return code_.fail(error("codegen.not_provided", {{"needs", "TablePlace"}}));
  }
  if (table->kind == RowKind::quantiles) {
    const Mem row = instruction.size == 0 ? find_cached_row(*table, instruction.b) : find_keyed_row(*table);
    return update_quantiles(aggregation->number, instruction, row);
  }
  const Mem row = table->keyed ? find_keyed_row(*table) : find_totals(*table);
  if (table->kind == RowKind::histogram) return update_histogram(aggregation->number, instruction.a, row);
  if (aggregation->kind != AggregateKind::count) {
    if (aggregation->number == trace::NumberKind::floating) {
      update_float_total(aggregation->kind == AggregateKind::avg ? AggregateKind::sum : aggregation->kind,
                         instruction.a, row);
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
  const Gp number =
      in_register(value, row.hasBase() || aggregation.kind == AggregateKind::avg ? Gp(rdx) : scratch_);
  const bool is_signed = aggregation.number == trace::NumberKind::signed_integer;
  if (aggregation.kind == AggregateKind::sum) return void(code_.add(total, number));
  if (aggregation.kind == AggregateKind::avg) {
    if (is_signed) {
      code_.mov(rcx, number);
      code_.sar(rcx, 63);
    } else {
      code_.xor_(ecx, ecx);
    }
    code_.add(total, number);
    code_.adc(part_of(row, sizeof(layout::Totals), 8), rcx);
    return;
  }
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

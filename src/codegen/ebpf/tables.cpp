// Aggregations. Rows are updated atomically, since programs on other CPUs and in interrupts share them.
#include <algorithm>

#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {
namespace {

using trace::AggregateKind;

constexpr Reg kRow = r8;
constexpr Reg kAmount = r9;
// An attempt fails only if another CPU has just set a new extreme, and one below this one.
constexpr int kMostAttempts = 8;

}  // namespace

void Lowering::aggregate(const Instruction& it) {
  const trace::Aggregation& aggregation =
      *std::ranges::find(program_.aggregations, it.index, &trace::Aggregation::schema);
  if (aggregation.number == trace::NumberKind::floating) return refuse(error("ebpf.floating_point"));
  const TableMap& table = environment_.tables->at(it.index);
  const Label dropped = code_.new_label();
  const Label done = code_.new_label();
  find_row(table, std::ranges::find(program_.records, it.index, &ir::RecordShape::schema)->has_fields,
           dropped);
  if (aggregation.kind != AggregateKind::count) fetch(kAmount, it.a);
  const bool is_signed = aggregation.number == trace::NumberKind::signed_integer;
  const bool is_quantiles = aggregation.kind == AggregateKind::quantiles;
  if (is_quantiles) {
    raise(offsetof(MapRow, buckets) + 8 * kGreatestBits, 0, dropped);
    raise(offsetof(MapRow, buckets) + 8 * kGreatestComplement, UINT64_MAX, dropped);
  }
  if (aggregation.kind == AggregateKind::avg) add_wide(is_signed);
  if (aggregation.kind == AggregateKind::sum || aggregation.kind == AggregateKind::hist || is_quantiles)
    code_.atomic(BPF_ADD, {kRow, offsetof(MapRow, value)}, kAmount);
  if (aggregation.kind == AggregateKind::min || aggregation.kind == AggregateKind::max)
    raise(offsetof(MapRow, value), value_mask(aggregation), dropped);
  code_.move(r1, 1);
  code_.atomic(BPF_ADD, {kRow, offsetof(MapRow, count)}, r1);
  if (aggregation.kind == AggregateKind::hist) count_in_bucket(is_signed);
  if (is_quantiles) {
    fetch(r1, it.b);
    code_.compute(BPF_AND, r1, static_cast<int32_t>(kQuantileBuckets - 1));
    count_in_bucket_r1();
  }
  code_.jump(done);
  code_.bind(dropped);
  count(offsetof(Control, dropped) + size_t{8} * table.number);
  code_.bind(done);
}

void Lowering::find_row(const TableMap& table, bool keyed, Label no_room) {
  const auto point_to_key = [&] {
    code_.move_map(r1, table.map);
    code_.move_address(r2, keyed ? in_record(0) : MemoryOperand{r10, -8});
  };
  const Label found = code_.new_label();
  if (keyed) {
    end_record();
    point_to_key();
    code_.call(BPF_FUNC_map_lookup_elem);
    code_.jump_if(r0, BPF_JNE, 0, found);
    point_to_key();
    point_to_control(r3, offsetof(Control, empty_row));
    code_.move(r4, BPF_NOEXIST);
    code_.call(BPF_FUNC_map_update_elem);
  } else {
    code_.store({r10, -8}, 0, 4);
  }
  point_to_key();
  code_.call(BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JEQ, 0, no_room);
  code_.bind(found);
  code_.move(kRow, r0);
}

void Lowering::raise(size_t offset, uint64_t mask, Label contended) {
  const MemoryOperand value = MemoryOperand{kRow} + offset;
  const Label done = code_.new_label();
  code_.move_constant(r1, mask);
  code_.compute(BPF_XOR, r1, kAmount);
  for (int attempt = 0; attempt < kMostAttempts; attempt++) {
    code_.load(r0, value);
    code_.jump_if(r0, BPF_JGE, r1, done);
    code_.atomic(BPF_CMPXCHG, value, r1);
  }
  code_.load(r0, value);
  code_.jump_if(r0, BPF_JLT, r1, contended);
  code_.bind(done);
}

void Lowering::add_wide(bool is_signed) {
  const Label has_no_carry = code_.new_label();
  code_.move(r2, is_signed ? SecondOperand(kAmount) : 0);
  code_.compute(BPF_ARSH, r2, 63);
  code_.move(r1, kAmount);
  code_.atomic(BPF_ADD | BPF_FETCH, {kRow, offsetof(MapRow, value)}, r1);
  code_.compute(BPF_ADD, r1, kAmount);
  code_.jump_if(r1, BPF_JGE, kAmount, has_no_carry);
  code_.compute(BPF_ADD, r2, 1);
  code_.bind(has_no_carry);
  code_.atomic(BPF_ADD, {kRow, offsetof(MapRow, buckets)}, r2);
}

void Lowering::count_in_bucket(bool is_signed) {
  const Label chosen = code_.new_label();
  code_.move(r1, 0);
  if (is_signed) code_.jump_if(kAmount, BPF_JSLT, 0, chosen);
  code_.move(r1, 1);
  code_.jump_if(kAmount, BPF_JEQ, 0, chosen);
  highest_bit(r1, kAmount);
  code_.compute(BPF_ADD, r1, 2);
  code_.bind(chosen);
  count_in_bucket_r1();
}

void Lowering::count_in_bucket_r1() {
  code_.store(in_frame(kSpare), r1);
  code_.load(r1, in_frame(kSpare));
  limit(r1, static_cast<int32_t>(kHistogramBuckets - 1));
  code_.compute(BPF_LSH, r1, 3);
  code_.compute(BPF_ADD, kRow, r1);
  code_.move(r1, 1);
  code_.atomic(BPF_ADD, {kRow, offsetof(MapRow, buckets)}, r1);
}

}  // namespace weft::codegen::ebpf

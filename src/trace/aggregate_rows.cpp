#include "trace/aggregate_rows.h"

#include <algorithm>
#include <bit>

namespace weft::trace {
namespace {

template <typename Number>
uint64_t combine(AggregateKind kind, uint64_t left_bits, uint64_t right_bits) {
  const auto left = std::bit_cast<Number>(left_bits);
  const auto right = std::bit_cast<Number>(right_bits);
  if (kind == AggregateKind::min) return std::bit_cast<uint64_t>(std::min(left, right));
  if (kind == AggregateKind::max) return std::bit_cast<uint64_t>(std::max(left, right));
  // Integers wrap, as they do within one thread.
  return std::is_integral_v<Number> ? left_bits + right_bits : std::bit_cast<uint64_t>(left + right);
}

size_t histogram_bucket(NumberKind kind, uint64_t value) {
  if (kind == NumberKind::signed_integer && static_cast<int64_t>(value) < 0) return 0;
  if (kind != NumberKind::floating) return 1 + static_cast<size_t>(std::bit_width(value));
  const auto number = std::bit_cast<double>(value);
  return number < 0 ? 0
                    : histogram_bucket(NumberKind::unsigned_integer,
                                       number < 0x1p62 ? static_cast<uint64_t>(number) : uint64_t{1} << 62);
}

}  // namespace

AggregateRow row_of_one_hit(const Aggregation& aggregation, uint64_t value, uint64_t bucket) {
  const RowKind kind = row_kind_of(aggregation.kind);
  AggregateRow row{.count = 1, .value = value, .buckets = std::vector<uint64_t>(bucket_count(kind))};
  if (kind == RowKind::wide_total && aggregation.number == NumberKind::signed_integer)
    row.buckets[0] = 0 - (value >> 63);
  if (kind == RowKind::histogram) row.buckets[histogram_bucket(aggregation.number, value)] = 1;
  if (kind != RowKind::quantiles) return row;
  row.buckets[bucket] = 1;
  row.buckets[kGreatestBits] = value;
  row.buckets[kGreatestComplement] = ~value;
  return row;
}

void merge_row(const Aggregation& aggregation, AggregateRow& into, const AggregateRow& row) {
  const auto combined = aggregation.number == NumberKind::floating         ? combine<double>
                        : aggregation.number == NumberKind::signed_integer ? combine<int64_t>
                                                                           : combine<uint64_t>;
  into.value = combined(aggregation.kind, into.value, row.value);
  into.count += row.count;
  for (size_t bucket = 0; bucket < std::min(into.buckets.size(), row.buckets.size()); bucket++) {
    uint64_t& total = into.buckets[bucket];
    const bool is_extreme = aggregation.kind == AggregateKind::quantiles && bucket >= kQuantileBuckets;
    total = is_extreme ? std::max(total, row.buckets[bucket]) : total + row.buckets[bucket];
    if (aggregation.kind == AggregateKind::avg && into.value < row.value) total++;
  }
}

}  // namespace weft::trace

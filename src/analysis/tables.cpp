#include "analysis/tables.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::analysis {
namespace {

using trace::AggregateKind;

Number number_of(const trace::Aggregation& aggregation, const trace::AggregateRow& row) {
  if (aggregation.kind == AggregateKind::count || aggregation.kind == AggregateKind::hist) {
    return Int128{row.count};
  }
  if (aggregation.number == trace::NumberKind::floating) return std::bit_cast<double>(row.value);
  if (aggregation.number == trace::NumberKind::signed_integer) return Int128{static_cast<int64_t>(row.value)};
  return Int128{row.value};
}

// Exact for every 64-bit integer and every double.
long double widened(const Number& number) {
  return std::visit([](auto value) { return static_cast<long double>(value); }, number);
}

// NaN comes after every number, so that it neither wins a `min` or `max` nor upsets a sort.
bool ranks_before(AggregateKind kind, const Number& left_number, const Number& right_number) {
  const long double left = widened(left_number);
  const long double right = widened(right_number);
  if (std::isnan(left) || std::isnan(right)) return !std::isnan(left);
  return kind == AggregateKind::min ? left < right : left > right;
}

Number combine(AggregateKind kind, const Number& left, const Number& right) {
  if (kind == AggregateKind::min || kind == AggregateKind::max) {
    return ranks_before(kind, right, left) ? right : left;
  }
  if (std::holds_alternative<Int128>(left) && std::holds_alternative<Int128>(right)) {
    return std::get<Int128>(left) + std::get<Int128>(right);
  }
  return static_cast<double>(widened(left) + widened(right));
}

void merge(Totals& totals, AggregateKind kind, const Number& value, const trace::AggregateRow& row) {
  totals.count += row.count;
  totals.value = totals.value ? combine(kind, *totals.value, value) : value;
  if (kind != AggregateKind::hist) return;
  totals.buckets.resize(kHistogramBuckets);
  for (size_t bucket = 0; bucket < std::min(row.buckets.size(), kHistogramBuckets); bucket++) {
    totals.buckets[bucket] += row.buckets[bucket];
  }
}

Row row_of_nothing(AggregateKind kind) {
  if (kind == AggregateKind::min || kind == AggregateKind::max) return {};
  return {.totals = {.value = Int128{0}}};
}

}  // namespace

BucketBounds bucket_bounds(size_t bucket) {
  if (bucket == 0) return {INT64_MIN, -1};
  if (bucket == 1) return {0, 0};
  const Int128 low = Int128{1} << (bucket - 2);
  return {low, 2 * low - 1};
}

void TableBuilder::add(const trace::Aggregate& aggregate, const trace::Schema& keys,
                       const std::function<Key(const trace::AggregateRow&)>& read_key) {
  const trace::Aggregation& aggregation = aggregate.aggregation;
  const auto [entry, is_new] = tables_.try_emplace({aggregation.probe, aggregation.action});
  Table& table = entry->second.table;
  if (is_new) {
    table.aggregation = aggregation;
    for (const trace::Field& field : keys.fields) table.key_names.push_back(field.name);
  }
  table.dropped += aggregate.dropped;
  for (const trace::AggregateRow& row : aggregate.rows) {
    if (row.count == 0) continue;
    merge(entry->second.rows[read_key(row)], table.aggregation.kind, number_of(aggregation, row), row);
  }
}

std::vector<Table> TableBuilder::take() {
  std::vector<Table> tables;
  for (auto& [action, pending] : tables_) {
    Table& table = tables.emplace_back(std::move(pending.table));
    const AggregateKind kind = table.aggregation.kind;
    for (auto& [key, totals] : pending.rows) table.rows.push_back({key, std::move(totals)});
    std::ranges::stable_sort(table.rows, [kind](const Row& left, const Row& right) {
      return ranks_before(kind, *left.totals.value, *right.totals.value);
    });
    if (table.rows.empty() && table.key_names.empty()) table.rows.push_back(row_of_nothing(kind));
  }
  tables_.clear();
  return tables;
}

}  // namespace weft::analysis

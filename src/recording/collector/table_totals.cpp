#include "recording/collector/table_totals.h"

#include <algorithm>

#include "trace/aggregate_rows.h"

namespace weft::recording {
namespace {

// Threads come and go, each with keys of its own.
constexpr size_t kMostRows = 1 << 20;

}  // namespace

std::optional<layout::TablePlace> reserve_table(layout::TableSpace& tables,
                                                const trace::Aggregation& aggregation, bool keyed) {
  return tables.reserve(aggregation.schema, keyed, row_kind_of(aggregation.kind));
}

void TableTotals::define(const trace::Aggregation& aggregation, bool keyed) {
  if (reserve_table(places_, aggregation, keyed)) add({aggregation});
}

void TableTotals::add_row(Table& table, trace::AggregateRow row) {
  std::vector<trace::AggregateRow>& rows = table.aggregate.rows;
  const std::string key = std::string(as_text(bytes_of(row.space))).append(as_text(row.key));
  if (const auto known = table.row_of_key.find(key); known != table.row_of_key.end()) {
    merge_row(table.aggregate.aggregation, rows[known->second], row);
  } else if (rows.size() < kMostRows) {
    table.row_of_key.emplace(key, rows.size());
    rows.push_back(std::move(row));
  } else {
    table.aggregate.dropped += row.count;
  }
}

void TableTotals::add_thread(const layout::TableBytes& bytes, trace::AddressSpaceId space) {
  layout::read_tables(bytes, places_, [&](const layout::TableRow& found) {
    add_row(tables_.at(found.schema), {space,
                                       {found.key.begin(), found.key.end()},
                                       found.count,
                                       found.value,
                                       {found.buckets.begin(), found.buckets.end()}});
  });
  for (const auto& [schema, place] : places_.places())
    tables_.at(schema).aggregate.dropped += layout::read_dropped(bytes, place);
}

void TableTotals::add(trace::Aggregate aggregate) {
  Table& table = tables_[aggregate.aggregation.schema];
  table.aggregate.aggregation = std::move(aggregate.aggregation);
  table.aggregate.dropped += aggregate.dropped;
  for (trace::AggregateRow& row : aggregate.rows) add_row(table, std::move(row));
}

void TableTotals::reset() {
  for (auto& [schema, table] : tables_) table = {{table.aggregate.aggregation}};
}

std::vector<trace::Aggregate> TableTotals::take() {
  std::vector<trace::Aggregate> aggregates;
  for (auto& [schema, table] : std::exchange(tables_, {})) aggregates.push_back(std::move(table.aggregate));
  std::ranges::stable_sort(aggregates, {}, [](const trace::Aggregate& aggregate) {
    return std::pair(aggregate.aggregation.probe, aggregate.aggregation.action);
  });
  return aggregates;
}

}  // namespace weft::recording

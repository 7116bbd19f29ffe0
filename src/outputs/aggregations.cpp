#include "outputs/aggregations.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "analysis/exactness.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using trace::AggregateKind;
using trace::ColumnType;
using trace::Role;

Role role_of(AggregateKind kind) {
  return kind == AggregateKind::min ? Role::min : kind == AggregateKind::max ? Role::max : Role::sum;
}

// The name of the action's metric, and its help.
std::pair<std::string, std::string> metric_of(AggregateKind kind, bool is_time) {
  const std::string unit = is_time ? "_seconds" : "";
  const std::string what = is_time ? "duration" : "value";
  const std::string many = is_time ? "Durations" : "Values";
  if (kind == AggregateKind::sum) return {"weft_" + what + unit, many + " of a sum action."};
  if (kind == AggregateKind::min) return {"weft_minimum" + unit, "The least " + what + " of a min action."};
  if (kind == AggregateKind::max)
    return {"weft_maximum" + unit, "The greatest " + what + " of a max action."};
  if (kind == AggregateKind::hist) return {"weft_distribution" + unit, many + " of a hist action."};
  return {"weft_hits_total", "Hits of a count action."};
}

// Extremes do not add up along a stack, so those give their counts there.
void add_measure_columns(trace::Table& table, const trace::Aggregation& it, const std::string& location) {
  const bool is_time = it.is_duration && it.kind != AggregateKind::count;
  const bool is_sum = it.kind == AggregateKind::sum;
  const bool is_hist = it.kind == AggregateKind::hist;
  const ColumnType type = is_time ? ColumnType::duration : ColumnType::count;
  const std::string action(name_of(it.kind));
  const auto [metric, help] = metric_of(it.kind, is_time);
  table.columns.push_back({is_hist ? "sum" : action, type, role_of(it.kind), action,
                           is_sum || is_hist ? metric + "_sum" : metric, help,
                           is_sum ? location + ": sum " + it.expression : ""});
  table.columns.push_back({"hits", ColumnType::count, Role::sum, "",
                           is_sum || is_hist ? metric + "_count" : "", help,
                           is_sum ? "" : location + ": count", trace::InJson::never});
  table.columns.push_back(
      {"buckets", type, Role::sum, "", is_hist ? metric : "", help, "", trace::InJson::never});
}

void describe_table(AggregationTable& result, const trace::Schema& keys) {
  const trace::Aggregation& it = result.aggregation;
  trace::Table& table = *result.table;
  table.title = fmt::format("{}: {}{}{}", result.location, name_of(it.kind), it.expression.empty() ? "" : " ",
                            it.expression);
  for (const trace::Field& key : keys.fields) {
    const ColumnType type = key.slot.encoding == trace::Encoding::stack ? ColumnType::stack
                            : key.is_duration                           ? ColumnType::duration
                                                                        : ColumnType::plain;
    table.title += (table.columns.empty() ? " by " : ", ") + key.name;
    table.columns.push_back({key.name, type, Role::key, key.name, key.name});
  }
  add_measure_columns(table, it, result.location);
  table.labels = {{"probe", result.location},
                  {"probe_id", std::to_string(it.probe)},
                  {"action", std::to_string(it.action + 1)}};
  if (!it.expression.empty()) table.labels.emplace_back("expression", it.expression);
}

trace::Cell value_in(const trace::Aggregation& aggregation, const trace::AggregateRow& row) {
  if (aggregation.kind == AggregateKind::count) return row.count;
  if (aggregation.kind == AggregateKind::hist && !aggregation.has_sum) return {};
  if (aggregation.number == trace::NumberKind::floating) return std::bit_cast<double>(row.value);
  if (aggregation.number == trace::NumberKind::signed_integer) return static_cast<int64_t>(row.value);
  return row.value;
}

trace::Cell buckets_in(const trace::Aggregation& aggregation, const trace::AggregateRow& row) {
  if (aggregation.kind != AggregateKind::hist) return {};
  trace::Histogram histogram{row.buckets, aggregation.number == trace::NumberKind::floating};
  histogram.buckets.resize(kHistogramBuckets);
  return histogram;
}

}  // namespace

BucketBounds bucket_bounds(size_t bucket) {
  if (bucket == 0) return {INT64_MIN, -1};
  if (bucket == 1) return {0, 0};
  const analysis::Int128 low = analysis::Int128{1} << (std::min(bucket, kHistogramBuckets) - 2);
  return {low, 2 * low - 1};
}

trace::Cell AggregationBuilder::key_cell(const analysis::FieldValue& value, trace::AddressSpaceId space,
                                         std::string& reading) {
  const CodeNames names{symbols_, space};
  std::string spelled;
  if (format_ == Format::json || takes_lines(value)) {
    write_json_value(json_, value, names);
    spelled = json_.take();
  } else {
    append_text_value(spelled, value, names);
  }
  reading.append(spelled) += '\0';
  if (takes_lines(value)) {
    const trace::StackId stack = symbols_.intern(space, value.slot(), analysis::SymbolNames::Identity::line);
    reading += as_text(bytes_of(stack));
    return stack;
  }
  const trace::Type& type = *value.field().type;
  const bool is_number =
      type.kind == trace::TypeKind::integer && type.size <= sizeof(uint64_t) &&
      type.style == trace::Style::plain && value.field().slot.encoding == trace::Encoding::bytes &&
      !value.slot().is_missing() && value.presence(value.whole()) == analysis::Presence::present;
  return is_number ? trace::Cell(static_cast<analysis::Int128>(value.integer(value.whole())))
                   : std::move(spelled);
}

void AggregationBuilder::add(const trace::Aggregate& aggregate, const trace::Schema& keys,
                             const std::string& location) {
  const auto [entry, is_new] =
      tables_.try_emplace({aggregate.aggregation.probe, aggregate.aggregation.action});
  auto& [result, rows] = entry->second;
  if (is_new) describe_table(result = {aggregate.aggregation, location}, keys);
  result.dropped += aggregate.dropped;
  for (const trace::AggregateRow& counted : aggregate.rows) {
    if (counted.count == 0) continue;
    std::string reading;
    trace::Row row{std::vector<trace::Cell>(result.table->columns.size())};
    const size_t count = result.key_count();
    for (size_t index = 0; index < std::min(count, keys.fields.size()); index++)
      row.cells[index] = key_cell({keys.fields[index], counted.key}, counted.space, reading);
    row.cells[count + AggregationTable::kValue] = value_in(aggregate.aggregation, counted);
    row.cells[count + AggregationTable::kHits] = counted.count;
    row.cells[count + AggregationTable::kBuckets] = buckets_in(aggregate.aggregation, counted);
    trace::Row& sum = rows[std::move(reading)];
    sum.cells.empty() ? void(sum = std::move(row)) : result.table->merge(sum, row);
  }
}

std::vector<AggregationTable> AggregationBuilder::take(const trace::Summary* summary) {
  std::vector<AggregationTable> results;
  for (auto& [action, pending] : std::exchange(tables_, {})) {
    AggregationTable& result = results.emplace_back(std::move(pending.result));
    trace::Table& table = *result.table;
    const AggregateKind kind = result.aggregation.kind;
    const size_t rank = result.key_count() + (kind == AggregateKind::hist ? AggregationTable::kHits : 0);
    for (auto& [reading, row] : pending.rows) table.rows.push_back(std::move(row));
    std::ranges::stable_sort(table.rows, [&](const trace::Row& left, const trace::Row& right) {
      return ranks_before(role_of(kind), left[rank], right[rank]);
    });
    if (table.rows.empty() && result.key_count() == 0) {
      const trace::Cell value = role_of(kind) == Role::sum ? value_in(result.aggregation, {}) : trace::Cell();
      table.rows.push_back({{value, 0, buckets_in(result.aggregation, {})}});
    }
    table.stacks = symbols_.stacks();
    result.is_exact = analysis::is_exact(summary, result.aggregation.probe);
    if (!result.is_exact) table.title += " (not exact)";
    if (result.dropped != 0)
      table.warning = "not shown: " + counted(result.dropped, "hit") + " whose key found no room";
  }
  return results;
}

}  // namespace weft::outputs

#include "outputs/aggregations.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/exactness.h"
#include "outputs/quantiles.h"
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
  if (kind == AggregateKind::avg) return {"weft_averaged" + unit, many + " of an avg action."};
  if (kind == AggregateKind::quantiles) return {"weft_quantiles" + unit, many + " of a quantiles action."};
  return {"weft_hits_total", "Hits of a count action."};
}

// Extremes do not add up along a stack, so those give their counts there.
void add_measure_columns(trace::Table& table, const trace::Aggregation& it, const std::string& location) {
  const bool is_time = it.is_duration && it.kind != AggregateKind::count;
  const bool is_sum = it.kind == AggregateKind::sum;
  const bool has_detail = row_kind_of(it.kind) != RowKind::total;
  const ColumnType type = is_time ? ColumnType::duration : ColumnType::count;
  const std::string action(name_of(it.kind));
  const auto [metric, help] = metric_of(it.kind, is_time);
  table.columns.push_back({has_detail ? "sum" : action, type, role_of(it.kind),
                           it.kind == AggregateKind::avg ? "" : action,
                           is_sum || has_detail ? metric + "_sum" : metric, help,
                           is_sum ? location + ": sum " + it.expression : ""});
  table.columns.push_back({"hits", ColumnType::count, Role::sum, "",
                           is_sum || has_detail ? metric + "_count" : "", help,
                           is_sum ? "" : location + ": count", trace::InJson::never});
  if (it.kind == AggregateKind::avg) {
    table.columns[table.columns.size() - 2].in_json = trace::InJson::never;
    return table.columns.push_back({action, type, Role::detail, action,
                                    is_time ? "weft_average_seconds" : "weft_average",
                                    "The average of an avg action."});
  }
  table.columns.push_back(
      {"buckets", type, Role::sum, "", has_detail ? metric : "", help, "", trace::InJson::never});
}

std::span<const trace::Field> keys_after_by(const trace::Aggregation& aggregation,
                                            const trace::Schema& keys) {
  const bool has_group = aggregation.kind == AggregateKind::quantiles && !keys.fields.empty();
  return std::span(keys.fields).first(keys.fields.size() - (has_group ? 1 : 0));
}

void describe_table(AggregationTable& result, const trace::Schema& keys) {
  const trace::Aggregation& it = result.aggregation;
  trace::Table& table = *result.table;
  table.title = fmt::format("{}: {}{}{}", result.location, name_of(it.kind), it.expression.empty() ? "" : " ",
                            it.expression);
  for (const trace::Field& key : keys_after_by(it, keys)) {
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
  if (aggregation.kind == AggregateKind::avg && !row.buckets.empty())
    return static_cast<analysis::Int128>(analysis::Uint128{row.buckets[0]} << 64 | row.value);
  if (aggregation.number == trace::NumberKind::signed_integer) return static_cast<int64_t>(row.value);
  return row.value;
}

trace::Cell buckets_in(const trace::Aggregation& aggregation, const trace::AggregateRow& row) {
  if (aggregation.kind != AggregateKind::hist) return {};
  trace::Histogram histogram{row.buckets, aggregation.number == trace::NumberKind::floating};
  histogram.buckets.resize(kHistogramBuckets);
  return histogram;
}

// A duration stays whole nanoseconds.
trace::Cell average_of(const trace::Cell& sum, uint64_t hits, bool is_duration) {
  const long double mean = sum.number() / static_cast<long double>(hits);
  const bool is_whole = sum.get<trace::Integer>() != nullptr && (is_duration || sum.integer() % hits == 0);
  return is_whole ? trace::Cell(static_cast<analysis::Int128>(std::round(mean))) : static_cast<double>(mean);
}

}  // namespace

trace::Table AggregationTable::with_quantiles() const {
  const size_t keys = key_count();
  trace::Table result{.title = table->title,
                      .columns = {{"count", ColumnType::count, Role::sum, "count"}},
                      .stacks = table->stacks,
                      .warning = table->warning};
  for (const Quantile& quantile : kQuantiles)
    result.columns.push_back({std::string(quantile.name), table->columns[keys + kValue].type, Role::detail,
                              std::string(quantile.name)});
  std::copy_n(table->columns.begin(), keys, std::back_inserter(result.columns));
  for (const trace::Row& row : table->rows) {
    std::vector<trace::Cell>& cells = result.rows.emplace_back(trace::Row{{row[keys + kHits]}}).cells;
    for (const Quantile& quantile : kQuantiles) cells.push_back(value_at(row[keys + kDetail], quantile));
    std::copy_n(row.cells.begin(), keys, std::back_inserter(cells));
  }
  return result;
}

size_t AggregationTable::main_column() const {
  return key_count() + (row_kind_of(aggregation.kind) == RowKind::total ? kValue : kDetail);
}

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
  auto& [result, rows, distributions] = entry->second;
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
    row.cells[count + AggregationTable::kDetail] = buckets_in(aggregate.aggregation, counted);
    if (aggregate.aggregation.kind == AggregateKind::quantiles && !keys.fields.empty()) {
      const uint16_t group =
          read_at<uint16_t>(analysis::read_slot(keys.fields.back().slot, counted.key).bytes, 0).value_or(0);
      distributions[reading].add(distribution_of(counted, group, aggregate.aggregation.number));
    }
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
    const size_t keys = result.key_count();
    const size_t rank = bucket_count(row_kind_of(kind)) == kHistogramBuckets ? keys + AggregationTable::kHits
                                                                             : result.main_column();
    for (auto& [reading, row] : pending.rows) {
      trace::Cell& detail = row.cells[keys + AggregationTable::kDetail];
      if (kind == AggregateKind::quantiles)
        detail = std::make_shared<const trace::Distribution>(std::move(pending.distributions[reading]));
      if (kind == AggregateKind::avg)
        detail = average_of(row[keys], row[keys + AggregationTable::kHits].count(),
                            result.aggregation.is_duration);
      table.rows.push_back(std::move(row));
    }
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

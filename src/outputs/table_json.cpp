#include "outputs/table_json.h"

#include <algorithm>

#include "analysis/exactness.h"
#include "base/overloaded.h"
#include "error/catalogue.h"
#include "outputs/quantiles.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using trace::ColumnType;

void write_buckets(JsonWriter& json, const trace::Histogram& histogram) {
  json.open_list();
  for (size_t bucket = 0; bucket < histogram.buckets.size(); bucket++) {
    if (histogram.buckets[bucket] == 0) continue;
    const auto [low, high] = bucket_bounds(bucket);
    json.open_object();
    json.member("low", low).member("high", high).member("count", histogram.buckets[bucket]);
    json.close_object();
  }
  json.close_list();
}

void write_cell(JsonWriter& json, const trace::Table& table, ColumnType type, const trace::Cell& cell) {
  std::visit(Overloaded{[&](std::monostate) { json.null(); }, [&](const trace::Doubts&) { json.null(); },
                        [&](const std::shared_ptr<const trace::Distribution>&) { json.null(); },
                        [&](const trace::Integer&) {
                          type == ColumnType::address ? json.hex(cell.count()) : json.value(cell.integer());
                        },
                        [&](const trace::Histogram& histogram) { write_buckets(json, histogram); },
                        [&](trace::StackId stack) {
                          if (type == ColumnType::stack)
                            return Frames(*table.stacks, stack).write_names(json);
                          const trace::Symbol* symbol = table.symbol_in(cell);
                          symbol != nullptr ? json.value(symbol->functions.front()) : json.null();
                        },
                        [&](const trace::CountsByName& counts) {
                          json.open_object();
                          for (const auto& [name, count] : counts) json.member(name, count);
                          json.close_object();
                        },
                        [&](const auto& plain) { json.value(plain); }},
             cell.value);
}

// Where the row's stack or frame is.
void write_place(JsonWriter& json, const trace::Table& table, const trace::Row& row) {
  const auto is_listed = [&](std::optional<size_t> column) {
    return column && table.columns[*column].in_json != trace::InJson::never &&
           row[*column].get<trace::StackId>() != nullptr;
  };
  if (const auto column = table.column_of(ColumnType::stack); is_listed(column))
    Frames(*table.stacks, *row[*column].get<trace::StackId>()).write_locations(json);
  const auto column = table.column_of(ColumnType::frame);
  const trace::Symbol* symbol = is_listed(column) ? table.symbol_in(row[*column]) : nullptr;
  if (symbol == nullptr) return;
  if (!symbol->module.empty()) json.member("module", symbol->module);
  if (const trace::SourceLine* line = line_of(*symbol))
    json.member("file", line->file).member("line", line->line);
}

// Returns the last column of the object, which is left out if none of them is known.
size_t write_object(JsonWriter& json, const trace::Table& table, const trace::Row& row, size_t first) {
  const auto object_of = [&](size_t index) {
    const std::string_view name = table.columns[index].name;
    return name.substr(0, name.find('.') + 1);
  };
  const std::string_view object = object_of(first);
  bool is_open = false;
  size_t index = first;
  for (; index < table.columns.size() && object_of(index) == object; index++) {
    if (row[index].is_empty() || object.empty()) continue;
    if (!std::exchange(is_open, true)) json.key(object.substr(0, object.size() - 1)).open_object();
    const trace::Column& column = table.columns[index];
    write_cell(json.key(std::string_view(column.name).substr(object.size())), table, column.type, row[index]);
  }
  if (is_open) json.close_object();
  return index - 1;
}

void write_table(LineOutput& output, JsonWriter& json, const trace::Table& table) {
  const auto is_left_out = [](const trace::Column& it) {
    return it.name.empty() || it.in_json == trace::InJson::never;
  };
  if (table.name.empty() || std::ranges::all_of(table.columns, is_left_out)) return;
  for (const trace::Row& row : table.rows) {
    json.open_line(table.name);
    for (size_t index = 0; index < table.columns.size(); index++) {
      const trace::Column& column = table.columns[index];
      if (is_left_out(column) || (column.in_json == trace::InJson::if_known && row[index].is_empty()))
        continue;
      if (column.in_json == trace::InJson::nested) {
        index = write_object(json, table, row, index);
        continue;
      }
      const auto* doubts = row[index].get<trace::Doubts>();
      doubts != nullptr ? write_exactness(json, doubts->reasons)
                        : write_cell(json.key(column.name), table, column.type, row[index]);
    }
    write_place(json, table, row);
    json.close_line(output.buffer());
    output.flush_if_full();
  }
}

void write_quantiles(JsonWriter& json, const AggregationTable& it, const trace::Row& row) {
  json.open_object();
  json.member("count", row[it.key_count() + AggregationTable::kHits].count());
  for (const Quantile& quantile : kQuantiles)
    write_cell(json.key(quantile.name), *it.table, ColumnType::count,
               value_at(row[it.main_column()], quantile));
  json.close_object();
}

void write_aggregation(JsonWriter& json, const AggregationTable& it) {
  const trace::Table& table = *it.table;
  const std::span keys = std::span(table.columns).first(it.key_count());
  json.open_line("aggregate").member("probe", it.location).member("action", name_of(it.aggregation.kind));
  json.key("expression").text_or_null(it.aggregation.expression);
  json.key("keys").list(keys, [&](const trace::Column& key) { json.value(key.name); });
  json.key("rows").objects(table.rows, [&](const trace::Row& row) {
    json.key("key").list(std::span(row.cells).first(keys.size()), [&](const trace::Cell& cell) {
      cell.text().empty() ? write_cell(json, table, ColumnType::stack, cell) : json.raw(cell.text());
    });
    it.aggregation.kind == trace::AggregateKind::quantiles
        ? write_quantiles(json.key("value"), it, row)
        : write_cell(json.key("value"), table, ColumnType::count, row[it.main_column()]);
    write_place(json, table, row);
  });
  json.member("dropped", it.dropped).member("probe_id", it.aggregation.probe).member("exact", it.is_exact);
}

void write_sites(JsonWriter& json, const trace::ProbeTotals& totals) {
  json.key("sites").objects(totals.sites, [&](const trace::Site& site) {
    json.member("function", site.function).key("address").hex(site.address.value);
    json.member("method", name_of(site.method)).member("module", site.module);
    if (!site.file.empty()) json.member("file", site.file).member("line", site.line);
    if (site.inlined) json.member("inlined", true);
    if (site.doubt) write_exactness(json, none_or_one(site.doubt));
  });
  json.key("skipped").objects(totals.skipped, [&](const trace::SkippedSite& site) {
    json.member("function", site.function).key("address").hex(site.address.value);
    json.member("module", site.module)
        .member("reason", site.reason.name)
        .member("message", message_of(site.reason));
  });
}

}  // namespace

void open_probe_line(JsonWriter& json, const ProbeOutcome& outcome, bool is_brief) {
  const trace::ProbeTotals& totals = outcome.totals;
  json.open_line("probe")
      .member("id", totals.probe)
      .member("probe", outcome.location)
      .member("events", totals.events);
  const auto if_known = [&](std::string_view name, uint64_t count) {
    json.member(name, outcome.has_summary ? std::optional(count) : std::nullopt);
  };
  const auto if_any = [&](std::string_view name, uint64_t count) {
    if (count != 0) json.member(name, count);
  };
  if_known("lost", totals.lost());
  if_known("lost_ring_full", totals.lost_ring_full);
  if_known("lost_table_full", totals.lost_table_full);
  if_known("faults", totals.faults);
  if_any("lost_in_kernel", totals.lost_in_kernel);
  if_any("lost_no_slot", totals.lost_no_slot);
  if_any("suspended_loads", totals.suspended_loads);
  if_any("overwritten", totals.overwritten);
  if (!outcome.has_summary) json.member("incomplete", true);
  if_known("unwound", totals.unwound);
  outcome.has_summary ? write_exactness(json, analysis::doubts_about(totals))
                      : void(json.member("exact", false));
  if (!is_brief) write_sites(json, totals);
}

void open_category_line(JsonWriter& json, const trace::KernelTotals& totals) {
  json.open_line("category").member("name", totals.category).member("events", totals.events);
  json.member("lost", totals.lost()).member("lost_ring_full", totals.lost_ring_full);
  json.member("lost_table_full", totals.lost_table_full);
  if (totals.lost_not_shown != 0) json.member("lost_not_shown", totals.lost_not_shown);
  json.member("skipped_nested", totals.lost_nested)
      .member("order", totals.is_ordered_by_time ? "time" : "exact");
}

void write_results(LineOutput& output, JsonWriter& json, const Results& results) {
  for (const auto& table : results.tables) {
    if (!table->is_closing) write_table(output, json, *table);
  }
  for (const AggregationTable& it : results.aggregations) {
    write_aggregation(json, it);
    json.close_line(output.buffer());
  }
}

void write_closing(LineOutput& output, JsonWriter& json, const Results& results, bool is_brief) {
  const trace::Summary* summary = results.summary;
  if (!is_brief && summary != nullptr && summary->longest_pause_ns) {
    json.ending = [summary](JsonWriter& it) {
      it.member("memory_added", summary->memory_added).member("longest_pause_ns", summary->longest_pause_ns);
    };
  }
  for (const auto& table : results.tables) {
    if (table->is_closing) write_table(output, json, *table);
  }
  for (const ProbeOutcome& outcome : results.probes) {
    open_probe_line(json, outcome, is_brief);
    json.close_line(output.buffer());
  }
  for (const trace::KernelTotals& totals :
       summary != nullptr ? std::span(summary->kernel) : std::span<const trace::KernelTotals>()) {
    open_category_line(json, totals);
    json.close_line(output.buffer());
  }
  json.ending = nullptr;
}

}  // namespace weft::outputs

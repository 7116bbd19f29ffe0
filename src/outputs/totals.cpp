#include "outputs/totals.h"

#include <fmt/format.h>

#include <set>

#include "base/overloaded.h"

namespace weft::outputs {
namespace {

// Null unless the schema is of a probe's hits, and has a stack.
const trace::Slot* stack_of_hits(const trace::Schema& schema) {
  if (schema.kind != trace::SchemaKind::probe_event && schema.kind != trace::SchemaKind::span_begin)
    return nullptr;
  const auto field = std::ranges::find(schema.fields, trace::Encoding::stack,
                                       [](const trace::Field& it) { return it.slot.encoding; });
  return field != schema.fields.end() ? &field->slot : nullptr;
}

// Actions that read the same, such as `count` by different keys, must not be added together.
void keep_measures_apart(trace::Table& table, std::set<std::string>& used) {
  for (trace::Column& column : table.columns) {
    if (column.measure.empty() || !table.column_of(trace::ColumnType::stack)) continue;
    if (used.contains(column.measure)) column.measure += fmt::format(" #{}", used.size() + 1);
    used.insert(column.measure);
  }
}

}  // namespace

trace::TableList Results::all_tables() const {
  trace::TableList all = tables;
  for (const AggregationTable& it : aggregations) all.push_back(it.table);
  return all;
}

void Totals::take_for_summary(const trace::Item& item) {
  std::visit(Overloaded{[&](const trace::Run& run) {
                          run_ = run;
                          if (auto view = make_view_ != nullptr ? make_view_(run.subcommand) : nullptr)
                            view_ = std::move(view);
                        },
                        [&](const trace::Probe& probe) { probes_[probe.id].definition = probe; },
                        [&](const trace::Tables& tables) { stored_ = tables.all; },
                        [&](const trace::Aggregate& it) {
                          if (it.aggregation.probe == 0) return;
                          uint64_t& hits =
                              probes_[it.aggregation.probe].hits_by_action[it.aggregation.action];
                          for (const trace::AggregateRow& row : it.rows) hits += row.count;
                        },
                        [](const auto&) {}},
             item);
}

bool Totals::take(const trace::Item& item) {
  if (view_->take(item, symbols_, uses_)) return true;
  take_for_summary(item);
  std::visit(Overloaded{[&](const trace::Schema& schema) { schemas_[schema.id] = schema; },
                        [&](const trace::Symbol& symbol) { symbols_.add(symbol); },
                        [&](const trace::Events& events) { count(events); },
                        [&](const trace::Aggregate& it) {
                          aggregations_.add(it, schemas_[it.aggregation.schema],
                                            location_of(it.aggregation.probe));
                        },
                        [](const auto&) {}},
             item);
  return false;
}

void Totals::count(const trace::Events& events) {
  std::optional<uint32_t> id;
  KnownProbe* probe = nullptr;
  const trace::Slot* stack = nullptr;
  trace::for_each_record(events.records, [&](const trace::RecordFrame& frame, ByteView record) {
    if (std::exchange(id, frame.schema) != frame.schema) {
      const trace::Schema& schema = schemas_[frame.schema];
      probe = schema.probe != 0 && !schema.follows_event ? &probes_[schema.probe] : nullptr;
      stack = uses_.stacks ? stack_of_hits(schema) : nullptr;
    }
    if (probe == nullptr) return;
    probe->events++;
    if (stack == nullptr) return;
    const analysis::SlotValue value = analysis::read_slot(*stack, record);
    probe->events_by_stack[symbols_.intern(events.space, value, analysis::SymbolNames::Identity::address)]++;
  });
}

Results Totals::results(const trace::Summary* summary) {
  Results results{*view_, summary, stored_, aggregations_.take(summary)};
  view_->derive(results.tables, uses_);
  std::set<std::string> measures;
  for (const auto& [id, probe] : probes_) {
    if (summary == nullptr) results.probes.push_back({.totals = {id, probe.events}, .has_summary = false});
    if (probe.events_by_stack.empty()) continue;
    trace::Table table{.columns = {{"stack", trace::ColumnType::stack, trace::Role::key},
                                   {"events", trace::ColumnType::count, trace::Role::sum, "", "", "",
                                    probe.definition.location + ": events"}},
                       .stacks = symbols_.stacks()};
    for (const auto& [stack, events] : probe.events_by_stack) table.rows.push_back({{stack, events}});
    keep_measures_apart(table, measures);
    add_table(results.tables, std::move(table));
  }
  for (const AggregationTable& it : results.aggregations) keep_measures_apart(*it.table, measures);
  if (summary != nullptr) {
    for (const trace::ProbeTotals& totals : summary->probes) results.probes.push_back({.totals = totals});
  }
  for (ProbeOutcome& outcome : results.probes) {
    KnownProbe& probe = probes_[outcome.totals.probe];
    outcome.location = probe.definition.location;
    if (summary != nullptr) outcome.line = view_->line_for(probe.definition, outcome.totals);
    for (const auto& [action, hits] : std::exchange(probe.hits_by_action, {}))
      outcome.aggregated_hits = std::max(outcome.aggregated_hits.value_or(0), hits);
  }
  return results;
}

}  // namespace weft::outputs

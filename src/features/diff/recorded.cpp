#include "features/diff/recorded.h"

#include <algorithm>

#include "analysis/exactness.h"
#include "commands/feature.h"
#include "outputs/table_text.h"

namespace weft::diff {
namespace {

using outputs::AggregationTable;
using trace::AggregateKind;
using trace::ColumnType;
using trace::Role;

std::string identity_of(const trace::Table& table, const trace::Row& row) {
  std::string identity;
  for (size_t column = 0; column < table.columns.size(); column++) {
    if (!is_lasting_key(table.columns[column])) continue;
    identity += '\0';
    const auto* stack = row[column].get<trace::StackId>();
    if (stack == nullptr) identity += outputs::cell_text(table, column, row[column]);
    for (const uint32_t symbol :
         stack != nullptr ? std::span((*table.stacks)[*stack].symbols) : std::span<const uint32_t>()) {
      for (const std::string& function : table.stacks->symbols[symbol].functions)
        (identity += function) += '\n';
    }
  }
  return identity;
}

// Of the rows that become one, the first has the most weight, and gives its lines.
NamedTable merged_by_name(const trace::Table& table, std::string name, std::string title) {
  NamedTable named{std::move(name), std::move(title), table};
  named.table.rows.clear();
  for (const trace::Row& row : table.rows) {
    const auto [known, is_new] = named.rows.try_emplace(identity_of(table, row), named.table.rows.size());
    is_new ? named.table.rows.push_back(row) : table.merge(named.table.rows[known->second], row);
  }
  return named;
}

void put_first(NamedTable& it, const std::function<bool(const trace::Column&)>& is_main) {
  std::ranges::stable_partition(it.measures, [&](size_t index) { return is_main(it.table.columns[index]); });
}

NamedTable of_feature(const trace::Table& table) {
  NamedTable it = merged_by_name(table, table.name, table.title);
  for (size_t index = 0; index < table.columns.size(); index++) {
    const trace::Column& column = table.columns[index];
    if (!column.name.empty() && column.role >= Role::sum) it.measures.push_back(index);
  }
  put_first(it, [](const trace::Column& column) { return column.type == ColumnType::duration; });
  put_first(it, [&](const trace::Column& column) { return column.name == table.main_measure; });
  return it;
}

NamedTable of_aggregation(AggregationTable aggregation) {
  const AggregateKind kind = aggregation.aggregation.kind;
  const std::string title =
      aggregation.table->title.substr(0, aggregation.table->title.rfind(" (not exact)"));
  NamedTable it = merged_by_name(*aggregation.table, title, title);
  it.is_exact = aggregation.is_exact && aggregation.dropped == 0;
  const size_t value = aggregation.key_count() + AggregationTable::kValue;
  const size_t hits = aggregation.key_count() + AggregationTable::kHits;
  const size_t detail = aggregation.key_count() + AggregationTable::kDetail;
  it.measures = {value};
  if (kind == AggregateKind::hist) it.measures = {hits, value};
  if (kind == AggregateKind::avg) {
    it.measures = {detail, hits};
    for (trace::Row& row : it.table.rows) {
      if (row[hits].count() != 0)
        row.cells[detail] = static_cast<double>(row[value].number() / row[hits].number());
    }
  }
  if (kind == AggregateKind::quantiles) {
    aggregation.table = std::make_shared<trace::Table>(it.table);
    it.table = aggregation.with_quantiles();
    it.measures.clear();
    for (size_t index = 0; index < it.table.columns.size() - aggregation.key_count(); index++)
      it.measures.push_back(index);
    put_first(it, [](const trace::Column& column) { return column.name == "p50"; });
  }
  return it;
}

trace::Table events_by_probe(std::span<const outputs::ProbeOutcome> probes) {
  trace::Table table{
      "probe", "Events", {{"probe", ColumnType::plain, Role::key}, {"events", ColumnType::count, Role::sum}}};
  for (const outputs::ProbeOutcome& it : probes) {
    if (it.line == outputs::ProbeLine::whole) table.rows.push_back({{it.location, it.totals.events}});
  }
  return table;
}

bool has_losses(const trace::Table& closing) {
  const auto lost = std::ranges::find(closing.columns, "lost", &trace::Column::name);
  return lost != closing.columns.end() && std::ranges::any_of(closing.rows, [&](const trace::Row& row) {
           return row[static_cast<size_t>(lost - closing.columns.begin())].count() != 0;
         });
}

class TotalsReader final : public trace::Sink {
 public:
  Result<void> accept(const trace::Item& item) override {
    totals_.take(item);
    if (const auto* summary = std::get_if<trace::Summary>(&item)) add(totals_.results(summary));
    return {};
  }
  Result<void> finish() override { return {}; }

  Recorded recorded;

 private:
  void add(const outputs::Results& results) {
    const uint64_t end_ns = results.summary->end.nanoseconds;
    recorded = {"weft " + totals_.run().subcommand,
                end_ns - std::min(end_ns, totals_.run().start.nanoseconds)};
    for (const auto& table : results.tables) {
      if (table->is_sampled) recorded.kind += " of " + table->columns.back().measure;
      if (table->is_closing && has_losses(*table)) recorded.is_whole = false;
      // Lines move from build to build.
      const bool is_by_line = std::ranges::count(table->columns, "line", &trace::Column::name) != 0;
      if (!table->name.empty() && !table->is_closing && !is_by_line && !table->column_of(ColumnType::caller))
        recorded.tables.push_back(of_feature(*table));
    }
    for (const AggregationTable& it : results.aggregations) recorded.tables.push_back(of_aggregation(it));
    for (const outputs::ProbeOutcome& it : results.probes)
      recorded.is_whole &= it.totals.lost() == 0 && analysis::doubts_about(it.totals).empty();
    const trace::Table events = events_by_probe(results.probes);
    if (std::ranges::any_of(events.rows, [](const trace::Row& row) { return row[1].count() != 0; }))
      recorded.tables.push_back(of_feature(events));
    std::erase_if(recorded.tables, [](const NamedTable& it) { return it.measures.empty(); });
  }

  outputs::Totals totals_{cli::view_for, {.lines = true}, outputs::Format::text};
};

}  // namespace

bool is_lasting_key(const trace::Column& column) {
  return column.role == Role::key && column.type != ColumnType::address &&
         column.type != ColumnType::thread && column.name != "pid" && column.name != "$pid" &&
         column.name != "$tid";
}

Result<Recorded> read_recorded(const std::string& path) {
  TotalsReader reader;
  const trace::Replay replay = WEFT_TRY(trace::replay_trace_file(path, reader, cli::upgrade_totals));
  if (replay.damage) return *replay.damage;
  return std::move(reader.recorded);
}

}  // namespace weft::diff

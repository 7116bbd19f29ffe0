#include "recording/collector/map_tables.h"

#include <algorithm>
#include <map>

namespace weft::recording {
namespace {

using ir::Datum;
using ir::MapContents;
using trace::ColumnType;
using trace::Role;

trace::Column column_for(Datum datum, std::string name, std::string title, Role role) {
  const ColumnType type = datum == Datum::pointer                     ? ColumnType::address
                          : datum == Datum::duration                  ? ColumnType::duration
                          : role == Role::key || datum == Datum::text ? ColumnType::plain
                                                                      : ColumnType::count;
  return {std::move(name), type, role, std::move(title)};
}

// The largest numbers come first, and otherwise the least keys.
bool is_listed_before(const MapContents::Entry& left, const MapContents::Entry& right) {
  const auto is_less = [](const trace::Cell& one, const trace::Cell& other) {
    return ranks_before(Role::min, one, other) || one.text() < other.text();
  };
  if (ranks_before(Role::max, left.value, right.value)) return true;
  if (ranks_before(Role::max, right.value, left.value)) return false;
  return left.pid != right.pid ? left.pid < right.pid
                               : std::ranges::lexicographical_compare(left.keys, right.keys, is_less);
}

trace::Table table_of(MapContents& map) {
  const ir::MapShape& shape = map.shape;
  trace::Table table{
      .name = shape.is_span ? "open_span" : "map",
      .title = shape.is_span ? "Spans " + shape.name + " that did not end" : "Left in $" + shape.name,
      .tolerates_filters = true};
  const bool has_several =
      std::ranges::any_of(map.entries, [&](const auto& it) { return it.pid != map.entries[0].pid; });
  table.columns = {{"name"},
                   shape.is_span ? trace::Column{"open_ns", ColumnType::duration, Role::detail, "OPEN FOR"}
                                 : column_for(shape.value, "value", "$" + shape.name, Role::detail),
                   {.name = "pid",
                    .role = Role::key,
                    .title = has_several ? "PID" : "",
                    .in_json = trace::InJson::if_known},
                   {.name = shape.is_span ? "abandoned" : "truncated",
                    .title = shape.is_span ? "ABANDONED" : "CUT",
                    .in_json = trace::InJson::if_known}};
  if (shape.is_span) table.columns[0].title = "SPAN";
  for (size_t index = 0; index < shape.keys.size(); index++) {
    const std::string number = index == 0 ? "" : std::to_string(index + 1);
    table.columns.push_back(shape.is_by_thread
                                ? trace::Column{"tid", ColumnType::thread, Role::key, "TID"}
                                : column_for(shape.keys[index], "key" + number, "KEY" + number, Role::key));
  }
  std::ranges::sort(map.entries, is_listed_before);
  for (MapContents::Entry& entry : map.entries) {
    const bool is_marked = shape.is_span ? entry.is_abandoned : entry.is_cut;
    trace::Row& row = table.rows.emplace_back(trace::Row{
        {shape.name, std::move(entry.value), entry.pid != 0 ? trace::Cell(entry.pid) : trace::Cell(),
         is_marked ? trace::Cell(true) : trace::Cell()}});
    std::ranges::move(entry.keys, std::back_inserter(row.cells));
  }
  if (map.left_out != 0) table.warning = "not listed: " + std::to_string(map.left_out) + " more";
  if (map.may_lack_entries) table.warning = "some entries may be missing: they changed without pause";
  return table;
}

struct SpanCounts {
  std::array<uint64_t, 4> by_tally{};
  uint64_t open = 0;

  uint64_t& operator[](trace::SpanTally tally) { return by_tally.at(static_cast<size_t>(tally)); }
};

trace::Table table_of(std::map<std::string, SpanCounts>& spans) {
  using trace::SpanTally;
  const auto counter = [](const char* name, const char* title, const char* metric, const char* help) {
    return trace::Column{name, ColumnType::count, Role::sum, title, metric, help};
  };
  trace::Table table{"span",
                     "Spans",
                     {{"name", ColumnType::plain, Role::key, "SPAN", "span"},
                      counter("ended", "ENDED", "weft_spans_ended_total", "Spans that have ended."),
                      counter("abandoned", "ABANDONED", "weft_spans_abandoned_total",
                              "Spans that were begun again, or whose process ended."),
                      counter("open", "OPEN", "weft_spans_open", "Spans that have begun and not ended."),
                      counter("without_begin", "NO BEGIN", "weft_spans_without_begin_total",
                              "Ends of spans whose begin was not seen.")}};
  table.tolerates_filters = true;
  for (auto& [name, counts] : spans)
    table.rows.push_back({{name, counts[SpanTally::ended], counts[SpanTally::abandoned], counts.open,
                           counts[SpanTally::without_begin]}});
  return table;
}

}  // namespace

void add_map_tables(std::vector<ir::MapContents> maps, std::vector<trace::Aggregate>& aggregates,
                    trace::TableList& tables) {
  std::map<std::string, SpanCounts> spans;
  std::erase_if(aggregates, [&](const trace::Aggregate& it) {
    if (it.aggregation.tally == trace::SpanTally::none) return false;
    for (const trace::AggregateRow& row : it.rows)
      spans[it.aggregation.expression][it.aggregation.tally] += row.count;
    return true;
  });
  for (const MapContents& map : maps) {
    if (!map.shape.is_span) continue;
    const auto abandoned =
        static_cast<uint64_t>(std::ranges::count(map.entries, true, &MapContents::Entry::is_abandoned));
    spans[map.shape.name][trace::SpanTally::abandoned] += abandoned;
    spans[map.shape.name].open += map.entries.size() - abandoned + map.left_out;
  }
  if (!spans.empty()) add_table(tables, table_of(spans));
  for (MapContents& map : maps) {
    if (!map.entries.empty() && !map.shape.keys.empty()) add_table(tables, table_of(map));
  }
}

}  // namespace weft::recording

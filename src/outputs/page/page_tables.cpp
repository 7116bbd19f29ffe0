#include "outputs/page/page_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "error/catalogue.h"
#include "outputs/table_text.h"

namespace weft::outputs {
namespace {

using trace::ColumnType;

constexpr size_t kMostRowsOnPage = 20'000;
constexpr size_t kMostNamesInCell = 5;

std::span<const trace::Row> rows_on_page(const trace::Table& table) {
  return std::span(table.rows).first(std::min(table.rows.size(), kMostRowsOnPage));
}

std::string counts_text(trace::CountsByName counts) {
  std::ranges::stable_sort(counts, std::greater(), &trace::CountsByName::value_type::second);
  std::vector<std::string> parts;
  for (const auto& [name, count] : counts) {
    if (parts.size() == kMostNamesInCell)
      return fmt::format("{} and {} more", fmt::join(parts, ", "), counts.size() - parts.size());
    parts.push_back(fmt::format("{} ({})", name, count));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

// Numbers are their digits, which JavaScript would round.
std::string page_text(const trace::Table& table, size_t column, const trace::Cell& cell) {
  const ColumnType type = table.columns[column].type;
  if (cell.get<trace::Integer>() != nullptr && type != ColumnType::address)
    return fmt::to_string(cell.integer());
  if (const auto* counts = cell.get<trace::CountsByName>())
    return type == ColumnType::count ? counts_text(*counts) : "";
  if (const auto* doubts = cell.get<trace::Doubts>(); doubts != nullptr && !doubts->reasons.empty())
    return doubt_text(doubts->reasons.front());
  if (const trace::Symbol* symbol = table.symbol_in(cell); symbol != nullptr && type != ColumnType::stack)
    return symbol->functions.front();
  const std::string text = cell_text(table, column, cell);
  return text.starts_with('\n') ? text.substr(1) : text;
}

std::string source_text(const trace::Symbol* symbol) {
  return symbol == nullptr ? "" : line_of(*symbol) != nullptr ? place_of(*symbol) : symbol->module;
}

void write_page_table(JsonWriter& json, const std::string& id, const trace::Table& table) {
  const auto rows = rows_on_page(table);
  const auto write_column = [&](std::string_view name, ColumnType type, auto text_of) {
    std::vector<std::string> cells;
    std::ranges::transform(rows, std::back_inserter(cells), text_of);
    if (std::ranges::all_of(cells, &std::string::empty)) return;
    const char* unit = type == ColumnType::duration ? "duration" : type == ColumnType::count ? "count" : "";
    json.open_object();
    json.member("name", name).member("unit", unit).member("cells", cells).close_object();
  };
  json.open_object();
  json.member("id", id).member("title", table.title).member("warning", table.warning);
  json.member("left_out", table.rows.size() - rows.size()).key("columns").open_list();
  for (size_t index = 0; index < table.columns.size(); index++) {
    const trace::Column& column = table.columns[index];
    if (column.name.empty() || (column.in_json >= trace::InJson::never && column.title.empty())) continue;
    write_column(column.name, column.type,
                 [&](const trace::Row& row) { return page_text(table, index, row[index]); });
  }
  if (const std::optional<size_t> frame = table.column_of(ColumnType::frame))
    write_column("source", ColumnType::plain,
                 [&](const trace::Row& row) { return source_text(table.symbol_in(row[*frame])); });
  json.close_list();
  json.close_object();
}

void write_page_histograms(JsonWriter& json, const trace::Table& table) {
  for (const trace::Row& row : rows_on_page(table)) {
    std::string title = table.title;
    for (size_t index = 0; index < table.columns.size(); index++) {
      const trace::Column& column = table.columns[index];
      if (column.role == trace::Role::key)
        title += fmt::format(", {} = {}", column.name, cell_text(table, index, row[index]));
      const auto* histogram = row[index].get<trace::Histogram>();
      if (histogram == nullptr) continue;
      json.open_object();
      json.member("title", title).member("unit", column.type == ColumnType::duration ? "duration" : "count");
      json.member("buckets", histogram->buckets).close_object();
    }
  }
}

}  // namespace

void write_page_tables(JsonWriter& json, const Results& results) {
  json.key("tables").open_list();
  for (const auto& table : results.tables) {
    if (!table->title.empty()) write_page_table(json, table->name, *table);
  }
  for (size_t index = 0; index < results.aggregations.size(); index++) {
    const AggregationTable& it = results.aggregations[index];
    if (it.aggregation.kind != trace::AggregateKind::hist)
      write_page_table(
          json, fmt::format("aggregate-{}", index),
          it.aggregation.kind == trace::AggregateKind::quantiles ? it.with_quantiles() : *it.table);
  }
  json.close_list();
  json.key("histograms").list(results.all_tables(), [&](const auto& table) {
    const auto is_histogram = [](const trace::Cell& cell) { return cell.get<trace::Histogram>() != nullptr; };
    if (!table->rows.empty() && std::ranges::any_of(table->rows.front().cells, is_histogram))
      write_page_histograms(json, *table);
  });
}

}  // namespace weft::outputs

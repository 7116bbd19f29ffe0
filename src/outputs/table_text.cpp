#include "outputs/table_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.h"
#include "outputs/escape.h"
#include "outputs/quantiles.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using analysis::Int128;
using trace::ColumnType;

constexpr size_t kBarWidth = 40;
constexpr size_t kWidestKey = 60;

bool is_stack(std::string_view cell) { return cell.starts_with('\n'); }

bool is_amount(const trace::Column& column) {
  return column.type == ColumnType::count || column.type == ColumnType::duration ||
         column.type == ColumnType::percent;
}

std::string amount_text(Int128 amount, bool is_duration) {
  return is_duration ? duration_text(amount) : fmt::to_string(amount);
}

std::string bucket_label(size_t bucket, bool is_duration) {
  const BucketBounds bounds = bucket_bounds(bucket);
  if (bounds.high < 0) return "< 0";
  if (bounds.low == bounds.high) return amount_text(bounds.low, is_duration);
  return amount_text(bounds.low, is_duration) + " .. " + amount_text(bounds.high, is_duration);
}

void append_bars(std::string& out, const std::vector<uint64_t>& buckets, bool is_duration) {
  const uint64_t tallest = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (tallest == 0) return;
  const size_t count_width = fmt::formatted_size("{}", tallest);
  size_t end = buckets.size();
  while (buckets[end - 1] == 0) end--;
  TextRows lines;
  for (size_t bucket = 0; bucket < end; bucket++) {
    const uint64_t count = buckets[bucket];
    if (count == 0 && lines.empty()) continue;
    // Rounded up, so that a bucket with anything in it has a bar.
    const auto length = static_cast<size_t>((Int128{count} * kBarWidth + tallest - 1) / tallest);
    lines.push_back({"  " + bucket_label(bucket, is_duration),
                     fmt::format("{:>{}} |{}", count, count_width, std::string(length, '#'))});
  }
  append_columns(out, lines, 1);
}

void append_histogram(std::string& out, const AggregationTable& it, const trace::Row& row) {
  std::string stacks;
  out += "  " + counted(row[it.key_count() + AggregationTable::kHits].count(), "hit");
  std::string_view separator = " with ";
  for (size_t key = 0; key < it.key_count(); key++) {
    const std::string text = cell_text(*it.table, key, row[key]);
    if (is_stack(text)) {
      stacks += text;
    } else {
      out.append(std::exchange(separator, ", ")) +=
          escape_for_terminal(it.table->columns[key].name) + " = " + text;
    }
  }
  out += stacks + '\n';
  if (const auto* histogram = row[it.key_count() + AggregationTable::kDetail].get<trace::Histogram>())
    append_bars(out, histogram->buckets, it.aggregation.is_duration);
}

// A quantile or an average has no use for all the digits of a double.
std::string short_text(const trace::Table& table, size_t column, const trace::Cell& cell) {
  return cell.get<double>() != nullptr ? fmt::format("{:.6g}", *cell.get<double>())
                                       : cell_text(table, column, cell);
}

void append_quantiles(std::string& out, const AggregationTable& it, size_t shown) {
  const trace::Table table = it.with_quantiles();
  TextRows lines(1 + shown);
  for (size_t column = 0; column < table.columns.size(); column++) {
    lines[0].push_back(escape_for_terminal(table.columns[column].title));
    for (size_t row = 0; row < shown; row++)
      lines[1 + row].push_back(column <= kQuantiles.size()
                                   ? short_text(table, column, table.rows[row][column])
                                   : cell_text(table, column, table.rows[row][column]));
  }
  if (table.rows.empty() || table.rows[0][0].count() == 0) lines = {{"<no hits>"}};
  append_columns(out, lines, 1 + kQuantiles.size(), kWidestKey);
  append_table_end(out, table, table.rows.size() - shown);
}

void append_aggregation(std::string& out, const AggregationTable& it, size_t most) {
  const trace::Table& table = *it.table;
  const size_t value = it.main_column();
  TextRows lines;
  const size_t shown = std::min(most, table.rows.size());
  if (it.aggregation.kind == trace::AggregateKind::quantiles) return append_quantiles(out, it, shown);
  for (const trace::Row& row : std::span(table.rows).first(shown)) {
    if (it.aggregation.kind == trace::AggregateKind::hist) {
      append_histogram(out, it, row);
      continue;
    }
    if (lines.empty() && it.key_count() != 0) {
      lines.push_back({table.columns[value].title});
      for (size_t key = 0; key < it.key_count(); key++)
        lines[0].push_back(escape_for_terminal(table.columns[key].title));
    }
    lines.push_back({row[value].is_empty() ? "<no hits>"
                     : it.aggregation.kind == trace::AggregateKind::avg
                         ? short_text(table, value, row[value])
                         : cell_text(table, value, row[value])});
    for (size_t key = 0; key < it.key_count(); key++) lines.back().push_back(cell_text(table, key, row[key]));
  }
  append_columns(out, lines, 1, kWidestKey);
  if (table.rows.empty()) out += "  <no hits>\n";
  append_table_end(out, table, table.rows.size() - shown);
}

}  // namespace

void append_columns(std::string& out, const TextRows& rows, size_t numbers, size_t widest) {
  std::vector<size_t> widths;
  for (const auto& cells : rows) {
    widths.resize(std::max(widths.size(), cells.size()));
    for (size_t column = 0; column < cells.size(); column++) {
      if (!is_stack(cells[column]))
        widths[column] = std::max(widths[column], std::min(display_width(cells[column]), widest));
    }
  }
  for (const auto& cells : rows) {
    std::string stacks;
    size_t padding = 0;
    for (size_t column = 0; column < cells.size(); column++) {
      const std::string_view cell = is_stack(cells[column]) ? std::string_view() : cells[column];
      const size_t room = widths[column] - std::min(widths[column], display_width(cell));
      if (is_stack(cells[column])) stacks += cells[column];
      padding += 2 + (column < numbers ? room : 0);
      if (!cell.empty()) out.append(std::exchange(padding, 0), ' ') += cell;
      padding += column < numbers ? 0 : room;
    }
    out += stacks + '\n';
  }
}

std::string duration_or_dash(uint64_t nanoseconds) {
  return nanoseconds == 0 ? "-" : duration_text(nanoseconds);
}

std::string cell_text(const trace::Table& table, size_t column, const trace::Cell& cell) {
  const ColumnType type = table.columns[column].type;
  std::string text;
  std::visit(
      Overloaded{[&](bool flag) { text = flag ? "yes" : "no"; },
                 [&](const trace::Integer&) {
                   text = type == ColumnType::address
                              ? fmt::format("{:#x}", cell.count())
                              : amount_text(cell.integer(), type == ColumnType::duration);
                 },
                 [&](double number) {
                   type == ColumnType::percent ? void(text = fmt::format("{:.1f}%", number))
                                               : append_floating(text, number);
                 },
                 [&](const std::string& words) { text = escape_for_terminal(words); },
                 [&](const trace::Names& names) {
                   text = escape_for_terminal(fmt::to_string(fmt::join(names, ", ")));
                 },
                 [&](const trace::Doubts& doubts) { text = doubts.reasons.empty() ? "" : "(not exact)"; },
                 [&](trace::StackId stack) {
                   if (type == ColumnType::stack) return Frames(*table.stacks, stack).append_text(text);
                   if (const trace::Symbol* symbol = table.symbol_in(cell))
                     text = escape_for_terminal(frame_text(*symbol));
                 },
                 [](const auto&) {}},
      cell.value);
  return text;
}

void append_table_rows(std::string& out, const trace::Table& table, size_t most) {
  const std::span rows = std::span(table.rows).first(std::min(table.rows.size(), most));
  std::vector<size_t> shown;
  for (size_t column = 0; column < table.columns.size(); column++) {
    const auto is_empty = [&](const trace::Row& row) { return row[column].is_empty(); };
    if (!table.columns[column].title.empty() && !std::ranges::all_of(rows, is_empty)) shown.push_back(column);
  }
  if (shown.empty()) return;
  const auto others = std::stable_partition(shown.begin(), shown.end(),
                                            [&](size_t it) { return is_amount(table.columns[it]); });
  TextRows lines(1 + rows.size());
  for (const size_t column : shown) {
    lines[0].push_back(escape_for_terminal(table.columns[column].title));
    for (size_t index = 0; index < rows.size(); index++) {
      const trace::Cell& cell = rows[index][column];
      const bool is_zero =
          is_amount(table.columns[column]) && cell.get<trace::Integer>() != nullptr && cell.integer() == 0;
      lines[1 + index].push_back(is_zero ? "-" : cell_text(table, column, cell));
    }
  }
  append_columns(out, lines, static_cast<size_t>(others - shown.begin()));
}

void append_table_end(std::string& out, const trace::Table& table, size_t left_out) {
  if (left_out != 0) out += fmt::format("  and {}: --json shows all\n", counted(left_out, "more row"));
  if (!table.warning.empty()) out += "  " + escape_for_terminal(table.warning) + '\n';
}

void View::append_tables(std::string& out, const trace::TableList& tables) const {
  for (const auto& table : tables) {
    std::string rows;
    if (!table->is_closing) append_table_rows(rows, *table, most_rows(kMostRowsInText));
    if (rows.empty()) continue;
    out += (out.empty() ? "" : "\n") + rows;
    append_table_end(out, *table,
                     table->rows.size() - std::min(table->rows.size(), most_rows(kMostRowsInText)));
  }
}

std::string results_text(const Results& results, const Palette& palette) {
  std::string out;
  results.view.append_tables(out, results.tables);
  for (const AggregationTable& it : results.aggregations) {
    out += (out.empty() ? "" : "\n") + palette.painted(palette.strong, escape_for_terminal(it.table->title)) +
           '\n';
    append_aggregation(out, it, results.view.most_rows(SIZE_MAX));
  }
  return out;
}

}  // namespace weft::outputs

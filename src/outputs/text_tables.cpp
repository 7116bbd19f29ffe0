#include <fmt/format.h>

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/text_sections.h"

namespace weft::outputs {
namespace {

using analysis::Int128;
using analysis::Row;
using analysis::Table;

constexpr size_t kBarWidth = 40;
constexpr size_t kMaxColumnWidth = 60;

bool is_stack(std::string_view cell) { return cell.starts_with('\n'); }

std::string amount_text(Int128 amount, bool is_duration) {
  std::string text;
  is_duration ? append_duration(text, amount) : append_integer(text, amount);
  return text;
}

std::string value_text(const trace::Aggregation& aggregation, const analysis::Totals& totals) {
  if (!totals.value) return "<no hits>";
  if (const auto* integer = std::get_if<Int128>(&*totals.value)) {
    return amount_text(*integer, aggregation.is_duration && aggregation.kind != trace::AggregateKind::count);
  }
  std::string text;
  append_floating(text, std::get<double>(*totals.value));
  return text;
}

// The first cell of each line is aligned to the right, the others to the left, and stacks go below.
void append_columns(std::string& out, const std::vector<std::vector<std::string>>& lines) {
  std::vector<size_t> widths;
  for (const auto& cells : lines) {
    widths.resize(std::max(widths.size(), cells.size()));
    for (size_t column = 0; column < cells.size(); column++) {
      if (is_stack(cells[column])) continue;
      widths[column] = std::max(widths[column], std::min(display_width(cells[column]), kMaxColumnWidth));
    }
  }
  for (const auto& cells : lines) {
    out += fmt::format("  {:>{}}", cells[0], widths[0]);
    std::string stacks;
    size_t padding = 0;
    for (size_t column = 1; column < cells.size(); column++) {
      if (is_stack(cells[column])) {
        stacks += cells[column];
        padding += widths[column] + 2;
        continue;
      }
      out.append(padding + 2, ' ') += cells[column];
      padding = widths[column] - std::min(widths[column], display_width(cells[column]));
    }
    out += stacks + '\n';
  }
}

void append_plain_rows(std::string& out, const Table& table) {
  std::vector<std::vector<std::string>> lines;
  if (!table.key_names.empty()) {
    lines.push_back({std::string(name_of(table.aggregation.kind))});
    for (const std::string& name : table.key_names) lines.back().push_back(escape_for_terminal(name));
  }
  for (const Row& row : table.rows) {
    lines.push_back({value_text(table.aggregation, row.totals)});
    lines.back().insert(lines.back().end(), row.key.begin(), row.key.end());
  }
  append_columns(out, lines);
}

std::string bucket_label(size_t bucket, bool is_duration) {
  const analysis::BucketBounds bounds = analysis::bucket_bounds(bucket);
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
  std::vector<std::vector<std::string>> lines;
  for (size_t bucket = 0; bucket < end; bucket++) {
    const uint64_t count = buckets[bucket];
    if (count == 0 && lines.empty()) continue;
    // Rounded up, so that a bucket with anything in it has a bar.
    const auto length = static_cast<size_t>((Int128{count} * kBarWidth + tallest - 1) / tallest);
    lines.push_back({"  " + bucket_label(bucket, is_duration),
                     fmt::format("{:>{}} |{}", count, count_width, std::string(length, '#'))});
  }
  append_columns(out, lines);
}

void append_histogram(std::string& out, const Table& table, const Row& row) {
  std::string stacks;
  out += "  " + counted(row.totals.count, "hit");
  std::string_view separator = " with ";
  for (size_t index = 0; index < std::min(row.key.size(), table.key_names.size()); index++) {
    if (is_stack(row.key[index])) {
      stacks += row.key[index];
      continue;
    }
    out += std::exchange(separator, ", ");
    out += escape_for_terminal(table.key_names[index]) + " = " + row.key[index];
  }
  out += stacks + '\n';
  append_bars(out, row.totals.buckets, table.aggregation.is_duration);
}

}  // namespace

std::string table_title(const Table& table, std::string_view location) {
  std::string title = fmt::format("{}: {}", location, name_of(table.aggregation.kind));
  if (!table.aggregation.expression.empty()) title += " " + table.aggregation.expression;
  if (!table.key_names.empty()) title += fmt::format(" by {}", fmt::join(table.key_names, ", "));
  if (!table.is_exact) title += " (not exact)";
  return escape_for_terminal(title);
}

void append_table_rows(std::string& out, const Table& table) {
  if (table.rows.empty()) {
    out += "  <no hits>\n";
  } else if (table.aggregation.kind == trace::AggregateKind::hist) {
    for (const Row& row : table.rows) append_histogram(out, table, row);
  } else {
    append_plain_rows(out, table);
  }
  if (table.dropped != 0)
    out += "  not shown: " + counted(table.dropped, "hit") + " whose key found no room\n";
}

}  // namespace weft::outputs

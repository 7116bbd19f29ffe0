#include "features/diff/change_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "outputs/escape.h"
#include "outputs/frames.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::diff {
namespace {

using trace::ColumnType;

struct Subject {
  std::vector<std::string> names;
  std::string module;
  std::string place;
  std::optional<trace::StackId> stack;
};

Subject subject_of(const Change& change) {
  const trace::Table& table = change.side->table;
  Subject subject;
  const auto add_name = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(subject.names, name) == 0) subject.names.push_back(name);
  };
  for (size_t index = 0; index < table.columns.size(); index++) {
    const trace::Column& column = table.columns[index];
    const trace::Cell& cell = (*change.row)[index];
    if (column.type == ColumnType::place) subject.place = cell.text();
    if (!is_lasting_key(column)) continue;
    if (const trace::Symbol* symbol = table.symbol_in(cell)) {
      if (column.type == ColumnType::stack) subject.stack = *cell.get<trace::StackId>();
      add_name(symbol->functions.front());
      subject.module = symbol->module;
      subject.place = outputs::place_of(*symbol);
    } else if (column.name == "module" || column.metric == "module") {
      subject.module = cell.text();
    } else if (column.name != "path" || subject.names.empty()) {
      add_name(cell.get<trace::Integer>() != nullptr ? outputs::cell_text(table, index, cell) : cell.text());
    }
  }
  return subject;
}

std::string amount_text(long double amount, bool is_duration) {
  if (!std::isfinite(amount) || std::abs(amount) > 0x1p120L) return fmt::format("{:.6g}", amount);
  if (is_duration) return outputs::duration_text(static_cast<analysis::Int128>(amount));
  return amount == std::round(amount) ? fmt::format("{:.0f}", amount) : fmt::format("{:.6g}", amount);
}

std::vector<std::string> text_cells(const Change& it) {
  const bool is_duration = it.side->table.columns[it.measure].type == ColumnType::duration;
  const auto side = [&](const trace::Cell& cell) {
    return cell.is_empty() ? "-" : amount_text(cell.number(), is_duration);
  };
  const long double before = it.before.number();
  const bool grew = it.after.number() > before;
  const bool has_both = !it.before.is_empty() && !it.after.is_empty();
  const Subject subject = subject_of(it);
  std::string name = outputs::function_text(fmt::to_string(fmt::join(subject.names, ", ")));
  if (const std::string& where = subject.place.empty() ? subject.module : subject.place;
      !where.empty() && !where.starts_with('['))
    name += " (" + outputs::escape_for_terminal(where) + ")";
  std::vector<std::string> cells = {
      has_both ? (grew ? "+" : "-") + amount_text(it.size(), is_duration) : "",
      it.after.is_empty() ? "gone"
      : before == 0       ? "new"
                          : fmt::format("{:+.1f}%", 100 * (it.after.number() - before) / std::abs(before)),
      side(it.before), side(it.after), name + (it.is_exact ? "" : " (not exact)")};
  if (subject.stack)
    outputs::Frames(*it.side->table.stacks, *subject.stack).append_text(cells.emplace_back());
  return cells;
}

void write_amount(outputs::JsonWriter& json, const trace::Cell& cell) {
  if (cell.is_empty()) return json.null();
  cell.get<double>() != nullptr ? json.value(*cell.get<double>()) : json.value(cell.integer());
}

}  // namespace

void append_change_text(std::string& out, std::span<const Change> changes, size_t most) {
  const auto count = [&](bool is_noise) {
    return static_cast<size_t>(std::ranges::count_if(
        changes, [&](const Change& it) { return it.is_main && (it.is_significant == false) == is_noise; }));
  };
  const size_t real = count(false);
  const size_t noise = count(true);
  if (real + noise == 0 || changes.front().side->title.empty()) return;
  const NamedTable& table = *changes.front().side;
  out += fmt::format("\n{}: {}\n", outputs::escape_for_terminal(table.title),
                     outputs::escape_for_terminal(table.table.columns[changes.front().measure].name));
  outputs::TextRows lines = {{"CHANGE", "", "BEFORE", "AFTER", ""}};
  for (const Change& it : changes.first(std::min(real, most))) lines.push_back(text_cells(it));
  if (real != 0) outputs::append_columns(out, lines, 4);
  outputs::append_table_end(out, {}, real - std::min(real, most));
  if (noise != 0)
    out += fmt::format("  {} within the noise of sampling\n", outputs::counted(noise, "change"));
}

void append_change_json(std::string& out, std::span<const Change> changes) {
  outputs::JsonWriter json;
  for (const Change& it : changes) {
    const trace::Table& table = it.side->table;
    const Subject subject = subject_of(it);
    json.open_line("change").member("table", it.side->name);
    json.member("name", fmt::to_string(fmt::join(subject.names, ", ")))
        .key("module")
        .text_or_null(subject.module);
    json.member("measure", table.columns[it.measure].name);
    write_amount(json.key("before"), it.before);
    write_amount(json.key("after"), it.after);
    if (it.is_significant) json.member("significant", *it.is_significant);
    if (!it.is_exact) json.member("exact", false);
    if (!subject.place.empty()) json.member("place", subject.place);
    if (subject.stack) {
      const outputs::Frames frames(*table.stacks, *subject.stack);
      frames.write_names(json.key("frames"));
      frames.write_locations(json);
    }
    json.close_line(out);
  }
}

}  // namespace weft::diff

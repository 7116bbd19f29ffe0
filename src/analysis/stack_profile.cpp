#include "analysis/stack_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "analysis/caller_paths.h"
#include "trace/code_word.h"

namespace weft::analysis {
namespace {

using trace::ColumnType;

// Estimated stacks are split no finer than this share of the whole.
constexpr uint64_t kFinestEstimate = 20'000;

// The index of `key`, with `make()` appended to `parts` if it is new.
template <typename Index, typename Part, typename Make>
uint32_t index_of(Index& index, typename Index::key_type key, std::vector<Part>& parts, Make make) {
  const auto [entry, is_new] = index.try_emplace(std::move(key), static_cast<uint32_t>(parts.size()));
  if (is_new) parts.push_back(make());
  return entry->second;
}

int64_t amount_in(const trace::Cell& cell) {
  const double* number = cell.get<double>();
  if (number == nullptr) return static_cast<int64_t>(cell.count());
  return std::isnan(*number) ? 0 : std::llround(std::clamp(*number, -0x1p62, 0x1p62));
}

class ProfileBuilder {
 public:
  explicit ProfileBuilder(Callers callers) : callers_(callers) {}

  void add(const trace::Table& table) {
    const std::optional<size_t> stack = table.column_of(ColumnType::stack);
    const std::optional<size_t> caller = table.column_of(ColumnType::caller);
    const std::optional<size_t> callee = table.column_of(ColumnType::frame);
    if (!stack && !(caller && callee)) return;
    table_ = &table;
    location_of_symbol_.clear();
    choose_measures();
    if (measures_.empty()) return;
    if (table.is_sampled && measures_.size() >= 2) find_period();
    stack ? add_stacks(*stack) : add_calls(*caller, *callee);
  }

  StackProfile take() {
    for (StackProfile::Stack& stack : profile_.stacks) stack.values.resize(profile_.measures.size());
    return std::move(profile_);
  }

 private:
  struct MeasureColumn {
    size_t column;
    uint32_t measure;
  };

  void choose_measures() {
    measures_.clear();
    for (size_t index = 0; index < table_->columns.size(); index++) {
      const trace::Column& column = table_->columns[index];
      if (column.measure.empty() || column.role != trace::Role::sum) continue;
      using Unit = StackProfile::Unit;
      const Unit unit = column.type == ColumnType::duration ? Unit::nanoseconds : Unit::count;
      measures_.push_back({index, index_of(measure_ids_, column.measure, profile_.measures, [&] {
                             return StackProfile::Measure{column.measure, unit};
                           })});
      if (column.measure == table_->main_measure) profile_.main_measure = measures_.back().measure;
    }
  }

  // Samples can stand for their weights only if those are all the same.
  void find_period() {
    const auto [samples, weight] = std::pair(measures_[0], measures_[1]);
    trace::Row all{std::vector<trace::Cell>(table_->columns.size())};
    for (const trace::Row& row : table_->rows) table_->merge(all, row);
    const uint64_t period = all[weight.column].count() / std::max<uint64_t>(all[samples.column].count(), 1);
    const bool is_even =
        std::ranges::all_of(table_->rows, [&, samples = samples, weight = weight](const trace::Row& row) {
          return row[weight.column].count() == row[samples.column].count() * period;
        });
    profile_.main_measure = is_even ? samples.measure : weight.measure;
    profile_.sampled_measure = weight.measure;
    profile_.mean_period = period;
    if (is_even && table_->columns[weight.column].type == ColumnType::duration) profile_.period_ns = period;
  }

  uint32_t location(const trace::Symbol& symbol) {
    const std::string module =
        symbol.module.empty() && symbol.address.value != 0 ? "[unknown]" : symbol.module;
    StackProfile::Location place{index_of(modules_, {module, symbol.path, symbol.build_id}, profile_.modules,
                                          [&] {
                                            return StackProfile::Module{module, symbol.path, symbol.build_id};
                                          }),
                                 symbol.file_address, symbol.code};
    for (size_t index = 0; index < symbol.functions.size(); index++) {
      const trace::SourceLine line = index < symbol.lines.size() ? symbol.lines[index] : trace::SourceLine{};
      StackProfile::Function function{symbol.functions[index], place.module,
                                      index + 1 < symbol.functions.size()};
      place.frames.push_back({index_of(functions_, {function.module, function.is_inlined, function.name},
                                       profile_.functions, [&] { return function; }),
                              index_of(files_, line.file, profile_.files, [&] { return line.file; }),
                              line.line});
    }
    const uint64_t address =
        symbol.file_address.value != 0 ? symbol.file_address.value : trace::address_in(symbol.address.value);
    return index_of(locations_, {place.module, address, place.frames.front().function}, profile_.locations,
                    [&] { return std::move(place); });
  }

  uint32_t location_of(uint32_t symbol) {
    const auto [known, is_new] = location_of_symbol_.try_emplace(symbol);
    if (is_new) known->second = location(table_->stacks->symbols[symbol]);
    return known->second;
  }

  // Returns its values.
  std::vector<int64_t>& stack_of(const std::vector<uint32_t>& symbols, bool is_cut, const trace::Row& row) {
    StackProfile::Stack stack{.is_cut = is_cut};
    for (const uint32_t symbol : symbols) stack.locations.push_back(location_of(symbol));
    if (symbols.empty()) stack.locations = {location({.functions = {"[unknown]"}, .module = "[unknown]"})};
    for (size_t index = 0; index < table_->columns.size(); index++) {
      const trace::Column& column = table_->columns[index];
      if (column.role != trace::Role::key || column.measure.empty()) continue;
      const trace::Cell& cell = row[index];
      const std::string value =
          cell.get<trace::Integer>() != nullptr ? fmt::to_string(cell.integer()) : cell.text();
      if (!value.empty()) stack.labels.emplace_back(column.measure, value);
    }
    const uint32_t index =
        index_of(stacks_, {stack.locations, stack.labels, is_cut}, profile_.stacks, [&] { return stack; });
    profile_.stacks[index].values.resize(profile_.measures.size());
    return profile_.stacks[index].values;
  }

  void add_row(const trace::Stacks::Stack& stack, const trace::Row& row) {
    std::vector<int64_t>& values = stack_of(stack.symbols, stack.is_cut, row);
    for (const auto [column, measure] : measures_) add_wrapping(values[measure], amount_in(row[column]));
  }

  void add_stacks(size_t column) {
    const trace::Stacks::Stack unknown{.is_cut = true};
    for (const trace::Row& row : table_->rows) {
      const auto* id = row[column].get<trace::StackId>();
      add_row(id != nullptr ? (*table_->stacks)[*id] : unknown, row);
    }
  }

  void add_calls(size_t caller_column, size_t callee_column) {
    const auto function_in = [&](const trace::Cell& cell) {
      const trace::Symbol* symbol = table_->symbol_in(cell);
      return symbol != nullptr ? std::optional<uint32_t>(symbol - table_->stacks->symbols.data())
                               : std::nullopt;
    };
    const auto weight = static_cast<size_t>(
        std::ranges::find(table_->columns, "total_ns", &trace::Column::name) - table_->columns.begin());
    const auto main = std::ranges::find(measures_, profile_.main_measure, &MeasureColumn::measure);
    const MeasureColumn split = main != measures_.end() ? *main : measures_.front();
    std::vector<CallerPaths::Arc> arcs;
    uint64_t whole = 0;
    for (const trace::Row& row : table_->rows) {
      if (!function_in(row[callee_column])) return;
      arcs.push_back(
          {function_in(row[caller_column]), *function_in(row[callee_column]), row[weight].count()});
      whole += row[split.column].count();
    }
    const CallerPaths paths(arcs, table_->stacks->symbols.size());
    const uint32_t outside = location({.functions = {"[not probed]"}});
    for (size_t index = 0; index < arcs.size(); index++) {
      const CallerPaths::Arc& arc = arcs[index];
      const trace::Row& row = table_->rows[index];
      profile_.arcs.push_back({arc.caller ? location_of(*arc.caller) : outside, location_of(arc.callee),
                               row[measures_.front().column].count()});
      trace::Stacks::Stack stack;
      stack.is_cut = !paths.certain_path(arc, stack.symbols);
      if (!stack.is_cut || callers_ == Callers::certain) {
        add_row(stack, row);
        continue;
      }
      profile_.has_estimated_callers = true;
      paths.split(arc, row[split.column].count(), whole / kFinestEstimate,
                  [&](const CallerPaths::Path& path, bool is_cut, uint64_t amount) {
                    add_wrapping(stack_of(path, is_cut, row)[split.measure], static_cast<int64_t>(amount));
                  });
    }
  }

  Callers callers_;
  StackProfile profile_;
  std::map<std::string, uint32_t> measure_ids_;
  std::map<std::tuple<std::string, std::string, std::string>, uint32_t> modules_;
  std::map<std::tuple<uint32_t, bool, std::string>, uint32_t> functions_;
  std::unordered_map<std::string, uint32_t> files_{{"", 0}};
  std::map<std::tuple<uint32_t, uint64_t, uint32_t>, uint32_t> locations_;
  std::map<std::tuple<std::vector<uint32_t>, decltype(StackProfile::Stack::labels), bool>, uint32_t> stacks_;

  // Of the table at hand.
  const trace::Table* table_ = nullptr;
  std::vector<MeasureColumn> measures_;
  std::unordered_map<uint32_t, uint32_t> location_of_symbol_;
};

}  // namespace

StackProfile profile_of(const trace::TableList& tables, Callers callers) {
  ProfileBuilder builder(callers);
  for (const auto& table : tables) builder.add(*table);
  return builder.take();
}

}  // namespace weft::analysis

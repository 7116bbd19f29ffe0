#include "features/profile/hotspots.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/stack_profile.h"
#include "outputs/frames.h"

namespace weft::profiling {
namespace {

using analysis::StackProfile;
using enum trace::ColumnType;
using trace::Role;

// So that `weft diff` can tell a change from noise.
void mark_estimates(trace::Table& table, std::string main) {
  const std::map<std::string, std::string> counted_by = {{"self_weight", "self"},   {"self", "self"},
                                                         {"total_weight", "total"}, {"total", "total"},
                                                         {"weight", "samples"},     {"samples", "samples"}};
  for (trace::Column& column : table.columns) {
    if (counted_by.contains(column.name)) column.samples = counted_by.at(column.name);
  }
  table.main_measure = std::move(main);
}

// The samples of things that are known by small numbers.
class Shares {
 public:
  void add_self(size_t index, const StackProfile::Stack& sampled) { add(at(index).self, sampled); }
  // A stack counts once, however often it holds the thing.
  void add_total(size_t index, const StackProfile::Stack& sampled) {
    if (std::exchange(at(index).last, &sampled) != &sampled) add(at(index).total, sampled);
  }

  explicit Shares(trace::ColumnType weight) : weight_(weight) {}

  // `table` has the columns that `row_of` fills for a thing, and gets those of the shares.
  trace::Table fill(trace::Table table, bool has_totals, uint64_t whole,
                    const std::function<trace::Row(size_t)>& row_of) {
    const auto percentage = [](const char* name, const char* title) {
      return trace::Column{.name = name, .type = percent, .title = title, .in_json = trace::InJson::never};
    };
    const auto percent_of = [&](Share share) {
      return share.samples == 0 ? trace::Cell(0)
                                : 100 * static_cast<double>(share.weight) /
                                      static_cast<double>(std::max<uint64_t>(whole, 1));
    };
    table.columns.push_back(percentage("self_share", "SELF"));
    if (has_totals)
      table.columns.insert(table.columns.end(), {percentage("total_share", "TOTAL"),
                                                 {"total", count, Role::sum},
                                                 {"total_weight", weight_, Role::sum}});
    table.columns.insert(table.columns.end(),
                         {{has_totals ? "self_weight" : "weight", weight_, Role::sum},
                          {has_totals ? "self" : "samples", count, Role::sum, "SAMPLES"}});
    mark_estimates(table, has_totals ? "self_weight" : "weight");
    std::ranges::stable_sort(entries_, std::greater(),
                             [](const Entry& it) { return std::pair(it.self.weight, it.total.weight); });
    for (const Entry& it : entries_) {
      if (it.self.samples == 0 && it.total.samples == 0) continue;
      std::vector<trace::Cell>& cells = table.rows.emplace_back(row_of(it.index)).cells;
      cells.push_back(percent_of(it.self));
      if (has_totals) cells.insert(cells.end(), {percent_of(it.total), it.total.samples, it.total.weight});
      cells.insert(cells.end(), {it.self.weight, it.self.samples});
    }
    return table;
  }

 private:
  struct Share {
    uint64_t samples = 0;
    uint64_t weight = 0;
  };
  struct Entry {
    size_t index = 0;
    Share self;
    Share total;
    const StackProfile::Stack* last = nullptr;
  };

  static void add(Share& share, const StackProfile::Stack& sampled) {
    share.samples += static_cast<uint64_t>(sampled.values[0]);
    share.weight += static_cast<uint64_t>(sampled.values[1]);
  }
  Entry& at(size_t index) {
    while (entries_.size() <= index) entries_.push_back({entries_.size()});
    return entries_[index];
  }

  trace::ColumnType weight_;
  std::vector<Entry> entries_;
};

// Gives each key the next number.
template <typename Key>
struct Numbering {
  size_t number_of(const Key& key) {
    const auto [entry, is_new] = numbers.try_emplace(key, keys.size());
    if (is_new) keys.push_back(key);
    return entry->second;
  }

  std::map<Key, size_t> numbers;
  std::vector<Key> keys;
};

// Stacks that differ only in their addresses are one row, which has the places of the heaviest.
trace::Table stacks_by_name(trace::Table samples) {
  trace::Table table{"stack",
                     "",
                     {{"frames", stack, Role::key},
                      {"thread", plain, Role::key},
                      {"samples", count, Role::sum},
                      {"weight", count, Role::sum},
                      {"cut", plain, Role::key},
                      {"variants", count, Role::sum}},
                     {},
                     samples.stacks};
  mark_estimates(table, "weight");
  std::unordered_map<std::string, size_t> rows;
  samples.sort_by(kWeight);
  for (trace::Row& row : samples.rows) {
    const trace::Stacks::Stack& frames = (*samples.stacks)[*row[kStack].get<trace::StackId>()];
    std::string names = (frames.is_cut ? "cut " : "all ") + row[kThreadName].text();
    for (const uint32_t symbol : frames.symbols) {
      for (const std::string& function : samples.stacks->symbols[symbol].functions)
        (names += '\0') += function;
    }
    row.cells.insert(row.cells.end(), {frames.is_cut, 1});
    const auto [known, is_new] = rows.try_emplace(std::move(names), table.rows.size());
    is_new ? table.rows.push_back(std::move(row)) : table.merge(table.rows[known->second], row);
  }
  table.sort_by(kWeight);
  return table;
}

}  // namespace

// A function's `self` includes the code that is inlined into it, so an inlined one has none.
void add_hotspot_tables(trace::TableList& tables, const std::shared_ptr<const trace::Table>& samples) {
  const StackProfile profile = analysis::profile_of({samples});
  Shares modules(samples->columns[kWeight].type);
  Shares functions(samples->columns[kWeight].type);
  Shares lines(samples->columns[kWeight].type);
  Shares threads(samples->columns[kWeight].type);
  Numbering<std::array<uint32_t, 3>> line_keys;
  Numbering<std::string> thread_names;
  std::map<uint32_t, std::map<std::pair<uint32_t, uint32_t>, int64_t>> lines_by_function;
  uint64_t whole = 0;
  for (const StackProfile::Stack& sampled : profile.stacks) {
    const StackProfile::Location& innermost = profile.locations[sampled.locations.front()];
    whole += static_cast<uint64_t>(sampled.values[1]);
    modules.add_self(innermost.module, sampled);
    functions.add_self(innermost.frames.back().function, sampled);
    threads.add_self(thread_names.number_of(sampled.labels.empty() ? "" : sampled.labels.front().second),
                     sampled);
    if (const StackProfile::Frame& it = innermost.frames.front(); it.line != 0)
      lines.add_self(line_keys.number_of({it.file, it.line, it.function}), sampled);
    if (const StackProfile::Frame& it = innermost.frames.back(); it.line != 0)
      analysis::add_wrapping(lines_by_function[it.function][{it.file, it.line}], sampled.values[1]);
    for (const uint32_t location : sampled.locations) {
      modules.add_total(profile.locations[location].module, sampled);
      for (const StackProfile::Frame& it : profile.locations[location].frames)
        functions.add_total(it.function, sampled);
    }
  }
  const auto key = [](const char* name, const char* title = "") {
    return trace::Column{name, plain, Role::key, title};
  };
  const auto hottest_line = [&](size_t function) -> trace::Cell {
    const auto& weights = lines_by_function[static_cast<uint32_t>(function)];
    if (weights.empty()) return {};
    const auto [file, line] =
        std::ranges::max_element(weights, {}, [](const auto& it) { return it.second; })->first;
    return fmt::format("{}:{}", outputs::file_name(profile.files[file]), line);
  };
  add_table(
      tables,
      functions.fill(
          {"hotspot",
           "Functions by samples",
           {key("name"), key("module", "MODULE"), key("", "FUNCTION"), key("inlined"), {.type = place}}},
          true, whole, [&](size_t index) {
            const StackProfile::Function& it = profile.functions[index];
            return trace::Row{
                {it.name, profile.modules[it.module].name, it.name, it.is_inlined, hottest_line(index)}};
          }));
  add_table(tables,
            modules.fill({"module", "Modules", {key("name", "MODULE"), key("path")}}, true, whole,
                         [&](size_t index) {
                           return trace::Row{{profile.modules[index].name, profile.modules[index].path}};
                         }));
  add_table(
      tables,
      lines.fill(
          {"line",
           "Source lines",
           {key("file"), key("line"), key("function"), key("module"), key("", "LINE"), key("", "FUNCTION")}},
          false, whole, [&](size_t index) {
            const auto [file, line, function] = line_keys.keys[index];
            const StackProfile::Function& it = profile.functions[function];
            return trace::Row{{profile.files[file], line, it.name, profile.modules[it.module].name,
                               fmt::format("{}:{}", outputs::file_name(profile.files[file]), line),
                               it.name + (it.is_inlined ? " (inlined)" : "")}};
          }));
  add_table(tables, threads.fill({"thread", "Threads", {key("name", "THREAD NAME")}}, false, whole,
                                 [&](size_t index) { return trace::Row{{thread_names.keys[index]}}; }));
  add_table(tables, stacks_by_name(*samples));
}

}  // namespace weft::profiling

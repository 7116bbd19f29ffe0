#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "features/stacks/thread_table.h"
#include "outputs/escape.h"
#include "outputs/frames.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::thread_stacks {
namespace {

using outputs::counted;
using outputs::escape_for_terminal;
using trace::Row;
using Group = std::vector<const Row*>;

constexpr size_t kMostListed = 8;

std::string doing(const Row& row) {
  const std::string& kind = row[kWaitKind].text();
  const std::string& call = row[kSyscall].text();
  if (row[kState].text() != "blocked") return row[kState].text();
  if (kind == "kernel") return "blocked in the kernel, outside any system call";
  if (kind == "sleep") return "sleeps in " + call;
  if (kind == "call" || kind == "signal")
    return "blocked in " + (call.empty() ? row[kWaitText].text() : call);
  return fmt::format("waits in {} for {}", call, row[kWaitText].text());
}

std::string values_of(const Row& row) {
  const auto* values = row[kValuesText].get<trace::Names>();
  return values != nullptr ? fmt::to_string(fmt::join(*values, ", ")) : "";
}

// Up to kMostListed of what differs among them.
std::string listed(const Group& group, ThreadColumn column) {
  std::vector<std::string> parts;
  std::set<std::string> seen;
  for (const Row* row : group) {
    const trace::Cell& cell = (*row)[column];
    const std::string part = column == kName ? cell.text() : std::to_string(cell.count());
    if (seen.insert(part).second && parts.size() <= kMostListed)
      parts.push_back(parts.size() < kMostListed ? part : "...");
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

class StacksView final : public outputs::View {
 public:
  void append_tables(std::string& out, const trace::TableList& tables) const override {
    for (const trace::Table* table : tables_named(tables, "thread_stack")) {
      append_deadlocks(out, *table);
      const std::vector<Group> groups = groups_of(*table);
      const size_t shown = std::min(groups.size(), most_rows(SIZE_MAX));
      for (const Group& group : std::span(groups).first(shown)) append_group(out, *table, group);
      outputs::append_table_end(out, *table, groups.size() - shown);
    }
  }

 private:
  static void append_deadlocks(std::string& out, const trace::Table& table) {
    std::map<uint64_t, Group> cycles;
    for (const Row& row : table.rows) {
      if (row[kCycle].count() != 0 && row[kFrames].get<trace::StackId>() != nullptr)
        cycles[row[kCycle].count()].push_back(&row);
    }
    for (const auto& [number, cycle] : cycles) {
      out += fmt::format("Deadlock of {}:\n", counted(cycle.size(), "thread"));
      for (const Row* row : cycle) {
        const auto [function, place] =
            outputs::own_frame_of(*table.stacks, *(*row)[kFrames].get<trace::StackId>());
        out += fmt::format("  thread {}, in {}{}{}, waits for {}\n", (*row)[kTid].count(),
                           outputs::function_text(function), place.empty() ? "" : " at ",
                           escape_for_terminal(place), escape_for_terminal((*row)[kWaitText].text()));
      }
    }
  }

  static std::vector<Group> groups_of(const trace::Table& table) {
    std::vector<Group> groups;
    std::map<std::tuple<trace::StackId, std::string, std::string, bool>, size_t> known;
    for (const Row& row : table.rows) {
      const trace::StackId* stack = row[kFrames].get<trace::StackId>();
      if (stack == nullptr) continue;
      const auto [entry, is_new] = known.try_emplace(
          {*stack, row[kState].text(), row[kWaitKind].text(), row[kDeadlocked].is_true()}, groups.size());
      if (is_new) groups.emplace_back();
      groups[entry->second].push_back(&row);
    }
    return groups;
  }

  static void append_group(std::string& out, const trace::Table& table, const Group& group) {
    const Row& first = *group.front();
    const auto all_agree = [&](auto text_of) {
      return std::ranges::all_of(group, [&](const Row* row) { return text_of(*row) == text_of(first); });
    };
    const bool has_processes = std::ranges::any_of(
        table.rows, [&](const Row& row) { return row[kPid].count() != first[kPid].count(); });
    const bool do_the_same = all_agree(doing);
    const bool have_same_values = all_agree(values_of);
    std::string head = group.size() == 1 ? "thread " : counted(group.size(), "thread") + ": ";
    head += fmt::format("{} ({})", listed(group, kTid), listed(group, kName));
    if (has_processes) head += " of process " + listed(group, kPid);
    if (do_the_same) head += ": " + doing(first);
    out += (out.empty() ? "" : "\n") + escape_for_terminal(head) +
           (first[kDeadlocked].is_true() ? " (deadlocked)" : "");
    if (have_same_values && !values_of(first).empty()) out += "\n  " + escape_for_terminal(values_of(first));
    const size_t most = !have_same_values ? group.size()
                        : do_the_same     ? 0
                                          : std::min(group.size(), kMostListed);
    for (const Row* row : std::span(group).first(most)) {
      const std::string line =
          (do_the_same ? "" : " " + doing(*row)) + (have_same_values ? "" : " " + values_of(*row));
      out += fmt::format("\n  {}:{}", (*row)[kTid].count(), escape_for_terminal(line));
    }
    if (most != 0 && most < group.size())
      out += fmt::format("\n  and {} more: --json shows all", group.size() - most);
    outputs::Frames(*table.stacks, *first[kFrames].get<trace::StackId>()).append_text(out);
    out += '\n';
  }
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<StacksView>(); }

}  // namespace weft::thread_stacks

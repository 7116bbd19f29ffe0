#include <fmt/format.h>

#include <algorithm>

#include "features/profile/hotspots.h"
#include "outputs/escape.h"
#include "outputs/profile_formats.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::profiling {
namespace {

constexpr size_t kMostFunctions = 25;
constexpr size_t kMostOtherRows = 12;
constexpr size_t kMostTreeLines = 80;

class CallTree {
 public:
  explicit CallTree(const analysis::StackProfile& profile) : profile_(profile) {
    for (const analysis::StackProfile::Stack& sampled : profile.stacks) add(sampled);
    for (Node& node : nodes_)
      std::ranges::stable_sort(node.callees, std::greater(), [&](uint32_t it) { return nodes_[it].total; });
  }

  // An only callee stands directly under its caller, so that deep stacks stay narrow.
  void append(std::string& out) const {
    struct Pending {
      uint32_t node;
      std::string own_indent;
      std::string indent;  // of its callees
    };
    const double least = least_percent();
    out += fmt::format("\n{:>8}{:>8}  CALL TREE, down to {}%\n", "SELF", "TOTAL", least);
    for (std::vector<Pending> pending(1); !pending.empty();) {
      const Pending next = std::move(pending.back());
      pending.pop_back();
      const Node& node = nodes_[next.node];
      if (next.node != 0)
        out += fmt::format("{:>8}{:>8}  {}{}\n", percent_text(node.self), percent_text(node.total),
                           next.own_indent, name_of(node));
      const auto shown = static_cast<size_t>(std::ranges::count_if(
          node.callees, [&](uint32_t it) { return percent_of(nodes_[it].total) >= least; }));
      for (size_t index = shown; index-- > 0;) {
        Pending& callee = pending.emplace_back(Pending{node.callees[index], next.indent, next.indent});
        if (shown == 1) continue;
        callee.own_indent += index + 1 == shown ? "└─ " : "├─ ";
        callee.indent += index + 1 == shown ? "   " : "│  ";
      }
    }
  }

 private:
  // A function that calls itself is one node.
  struct Node {
    std::optional<uint32_t> function;  // none at the root, and for what cut stacks lack
    uint64_t self = 0;
    uint64_t total = 0;
    std::vector<uint32_t> callees;
  };

  void add(const analysis::StackProfile::Stack& sampled) {
    const auto weight = static_cast<uint64_t>(sampled.values[1]);
    uint32_t node = 0;
    const auto descend = [&](std::optional<uint32_t> function) {
      if (function && nodes_[node].function == function) return;
      const auto [callee, is_new] =
          callees_.try_emplace(uint64_t{node} << 32 | function.value_or(UINT32_MAX), nodes_.size());
      if (is_new) {
        nodes_[node].callees.push_back(callee->second);
        nodes_.push_back({function});
      }
      node = callee->second;
      nodes_[node].total += weight;
    };
    if (sampled.is_cut) descend(std::nullopt);
    for (size_t depth = sampled.locations.size(); depth-- > 0;) {
      const auto& frames = profile_.locations[sampled.locations[depth]].frames;
      for (size_t inlined = frames.size(); inlined-- > 0;) descend(frames[inlined].function);
    }
    nodes_[node].self += weight;
    whole_ += weight;
  }

  [[nodiscard]] double percent_of(uint64_t weight) const {
    return 100 * static_cast<double>(weight) / static_cast<double>(std::max<uint64_t>(whole_, 1));
  }
  [[nodiscard]] std::string percent_text(uint64_t weight) const {
    return weight == 0 ? "-" : fmt::format("{:.1f}%", percent_of(weight));
  }

  [[nodiscard]] std::string name_of(const Node& node) const {
    if (!node.function) return std::string(outputs::kCutFrame);
    const auto& function = profile_.functions[*node.function];
    return outputs::function_text(function.name) + (function.is_inlined ? " (inlined)" : "");
  }

  [[nodiscard]] double least_percent() const {
    for (const double least : {0.5, 1.0, 2.0, 3.0, 5.0, 10.0}) {
      const auto is_shown = [&](const Node& node) { return percent_of(node.total) >= least; };
      if (static_cast<size_t>(std::ranges::count_if(nodes_, is_shown)) <= kMostTreeLines) return least;
    }
    return 20;
  }

  const analysis::StackProfile& profile_;
  std::vector<Node> nodes_{1};  // the root comes first
  std::unordered_map<uint64_t, uint32_t> callees_;
  uint64_t whole_ = 0;
};

// Only the rows that have samples of their own, which the last column counts.
void append_own_rows(std::string& out, const trace::TableList& tables, std::string_view name, size_t least,
                     size_t most) {
  const trace::Table& table = *tables_named(tables, name).back();
  const auto count = static_cast<size_t>(
      std::ranges::count_if(table.rows, [](const trace::Row& row) { return row.cells.back().count() != 0; }));
  if (count < least) return;
  outputs::append_table_rows(out += '\n', table, std::min(count, most));
  outputs::append_table_end(out, table, count - std::min(count, most));
}

}  // namespace

void append_profile_text(std::string& out, const trace::TableList& tables,
                         const std::shared_ptr<const trace::Table>& samples, const outputs::View& view) {
  trace::Row all{std::vector<trace::Cell>(samples->columns.size())};
  for (const trace::Row& row : samples->rows) samples->merge(all, row);
  const trace::Column& weight = samples->columns[kWeight];
  out += fmt::format("{} of {}, standing for {}\n", outputs::counted(all[kSamples].count(), "sample"),
                     outputs::escape_for_terminal(weight.measure),
                     weight.type == trace::ColumnType::duration
                         ? outputs::duration_text(all[kWeight].count())
                         : outputs::counted(all[kWeight].count(), "event"));
  append_own_rows(out, tables, "thread", 2, view.most_rows(kMostOtherRows));
  append_own_rows(out, tables, "module", 1, view.most_rows(kMostOtherRows));
  append_own_rows(out, tables, "hotspot", 1, view.most_rows(kMostFunctions));
  append_own_rows(out, tables, "line", 1, view.most_rows(kMostOtherRows));
}

void append_call_tree(std::string& out, const std::shared_ptr<const trace::Table>& samples) {
  CallTree(analysis::profile_of({samples})).append(out);
}

}  // namespace weft::profiling

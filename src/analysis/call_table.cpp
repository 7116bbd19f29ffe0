#include "analysis/call_table.h"

#include <algorithm>
#include <tuple>

namespace weft::analysis {

std::vector<CallRow> call_rows(const trace::CallGraph& graph) {
  std::vector<CallRow> rows;
  rows.reserve(graph.functions.size());
  for (const trace::CalledFunction& function : graph.functions) rows.push_back({&function});
  for (const trace::CallArc& arc : graph.arcs) {
    CallRow& callee = rows.at(arc.callee);
    callee.tally.calls += arc.calls;
    callee.tally.self_ns += arc.self_ns;
    callee.tally.total_ns += arc.total_ns;
    if (!arc.caller) continue;
    CallRow& caller = rows.at(*arc.caller);
    const CallTally tally{arc.calls, arc.self_ns, arc.total_ns};
    callee.callers.push_back({caller.function, tally});
    caller.callees.push_back({callee.function, tally});
  }
  const auto weight = [](const CallNeighbour& it) { return std::pair(it.tally.total_ns, it.tally.calls); };
  for (CallRow& row : rows) {
    std::ranges::stable_sort(row.callers, std::greater(), weight);
    std::ranges::stable_sort(row.callees, std::greater(), weight);
  }
  std::ranges::stable_sort(rows, std::greater(), [](const CallRow& row) { return row.tally.self_ns; });
  return rows;
}

void CallGraphs::take(const trace::CallGraph& graph) {
  std::erase_if(graphs_, [&](const trace::CallGraph& old) { return old.is_in_kernel == graph.is_in_kernel; });
  graphs_.insert(graph.is_in_kernel ? graphs_.end() : graphs_.begin(), graph);
}

std::string_view module_name_of(const trace::CalledFunction& function) {
  return std::string_view(function.module).substr(function.module.rfind('/') + 1);
}

}  // namespace weft::analysis

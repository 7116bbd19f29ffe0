#include "sites/loops.h"

#include <algorithm>
#include <ranges>

namespace weft::sites {

Loops::Loops(const patch::FlowGraph& graph)
    : rank_(graph.size()), innermost_(graph.size(), kNone), around_(graph.size(), kNone) {
  put_in_order(graph);
  // Inner loops come later in the order, and are gathered first.
  for (Index place = graph.size(); place > 0; place--) gather(graph, order_[place - 1]);
}

void Loops::put_in_order(const patch::FlowGraph& graph) {
  std::vector<bool> seen(graph.size());
  std::vector<std::pair<Index, size_t>> path;
  const auto search_from = [&](Index root) {
    if (seen[root]) return;
    seen[root] = true;
    for (path = {{root, 0}}; !path.empty();) {
      const auto [index, next] = path.back();
      path.back().second++;
      if (next == graph[index].successors.size()) {
        order_.push_back(index);
        path.pop_back();
      } else if (const Index successor = graph[index].successors[next]; !seen[successor]) {
        seen[successor] = true;
        path.emplace_back(successor, 0);
      }
    }
  };
  if (graph.entry()) search_from(*graph.entry());
  first_ordinary_ = graph.size() - static_cast<Index>(order_.size());
  for (Index index = 0; index < graph.size(); index++) {
    if (graph[index].predecessors.empty()) search_from(index);
  }
  for (Index index = 0; index < graph.size(); index++) search_from(index);
  std::ranges::reverse(order_);
  for (Index place = 0; place < graph.size(); place++) rank_[order_[place]] = place;
}

void Loops::gather(const patch::FlowGraph& graph, Index header) {
  std::vector<Index> pending;
  for (const Index latch : graph[header].predecessors) {
    if (is_back_edge(latch, header)) pending.push_back(latch);
  }
  if (!pending.empty()) innermost_[header] = header;
  while (!pending.empty()) {
    Index index = pending.back();
    pending.pop_back();
    if (rank_[index] < rank_[header]) continue;
    if (innermost_[index] == kNone) {
      innermost_[index] = header;
    } else {
      for (index = innermost_[index]; around_[index] != kNone;) index = around_[index];
      if (index == header) continue;
      around_[index] = header;
    }
    pending.insert(pending.end(), graph[index].predecessors.begin(), graph[index].predecessors.end());
  }
}

bool Loops::holds(Index loop, Index index) const {
  Index inner = innermost_[index];
  while (inner != kNone && inner != loop) inner = around_[inner];
  return inner != kNone;
}

}  // namespace weft::sites

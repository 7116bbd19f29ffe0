// The loops of a function's machine code.
#pragma once

#include <vector>

#include "patch/flow_graph.h"

namespace weft::sites {

using Index = patch::FlowGraph::Index;

class Loops {
 public:
  static constexpr Index kNone = UINT32_MAX;

  explicit Loops(const patch::FlowGraph& graph);

  // Each instruction comes after its predecessors, but for those that close a loop.
  [[nodiscard]] const std::vector<Index>& order() const { return order_; }
  [[nodiscard]] Index rank(Index index) const { return rank_[index]; }
  [[nodiscard]] bool is_back_edge(Index from, Index to) const { return rank_[to] <= rank_[from]; }
  // Only the unwinder leads there, or a jump that is not understood.
  [[nodiscard]] bool is_exceptional(Index index) const { return rank_[index] < first_ordinary_; }
  // A loop is named by its first instruction. These give kNone outside all loops.
  [[nodiscard]] Index innermost(Index index) const { return innermost_[index]; }
  [[nodiscard]] Index around(Index loop) const { return around_[loop]; }
  [[nodiscard]] bool holds(Index loop, Index index) const;

 private:
  void put_in_order(const patch::FlowGraph& graph);
  void gather(const patch::FlowGraph& graph, Index header);

  std::vector<Index> order_;
  std::vector<Index> rank_;
  Index first_ordinary_ = 0;
  std::vector<Index> innermost_;
  std::vector<Index> around_;
};

}  // namespace weft::sites

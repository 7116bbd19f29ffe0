// A function's control flow with GCC's statement markers in it: the rows that say "a statement starts here".
#pragma once

#include <vector>

#include "sites/function_code.h"

namespace weft::sites {

class MarkerGraph {
 public:
  // First the instructions, then the rows, and last the function's entry and its exit.
  using Node = uint32_t;
  enum class Direction : uint8_t { forward, backward };

  // The graph as one function of the source sees it. The markers of what it calls are not its business.
  class View {
   public:
    View(const MarkerGraph& graph, FunctionCode::SourceId source);

    [[nodiscard]] const MarkerGraph& graph() const { return *graph_; }
    [[nodiscard]] FunctionCode::SourceId source() const { return source_; }
    [[nodiscard]] const std::vector<Node>& markers() const { return graph_->markers_of_source_[source_]; }
    [[nodiscard]] bool is_own(Node node) const;
    // Of its own marker, unless that is a header. Else line 0.
    [[nodiscard]] Position statement_at(Node node) const;
    // Its own marker, a caller's, or an end of the real function.
    [[nodiscard]] bool is_stop(Node node) const;
    // GCC splits a function into a head and a rest, which is called in the middle of the source's call.
    [[nodiscard]] bool starts_part(Node header) const;
    // Those up to the next stops.
    [[nodiscard]] std::vector<Index> instructions_beside(Node start, Direction direction) const;
    // The first stop on each path that starts with one of these nodes.
    [[nodiscard]] std::vector<Node> stops_from(std::vector<Node> starts, Direction direction) const;
    [[nodiscard]] std::vector<Node> stops_beside(Node node, Direction direction) const {
      return stops_from(graph_->neighbours(node, direction), direction);
    }

   private:
    void search(std::vector<Node> starts, Direction direction, const auto& visit) const;

    const MarkerGraph* graph_;
    FunctionCode::SourceId source_;
    std::vector<FunctionCode::SourceId> callers_;
  };

  explicit MarkerGraph(const FunctionCode& code);

  [[nodiscard]] const FunctionCode& code() const { return code_; }
  [[nodiscard]] const std::vector<Node>& neighbours(Node node, Direction direction) const {
    return direction == Direction::forward ? successors_[node] : predecessors_[node];
  }
  [[nodiscard]] bool is_instruction(Node node) const { return node < code_.graph().size(); }
  // Null for other nodes.
  [[nodiscard]] const FunctionCode::Row* marker(Node node) const;
  [[nodiscard]] Node exit() const { return entry() + 1; }
  // The marker ends the block before its address, so the jumps to that address do not pass it.
  [[nodiscard]] bool is_before_label(Node marker) const { return is_before_label_[marker]; }
  // It is in the one turn that is left of a loop, whose result the compiler works out in another way.
  [[nodiscard]] bool is_in_removed_loop(Node marker) const { return is_in_removed_loop_[marker]; }

 private:
  [[nodiscard]] Node entry() const { return static_cast<Node>(successors_.size() - 2); }
  [[nodiscard]] std::vector<Node> chain_at(Index index) const;
  void link(Node from, Node to);
  void put_label(Index index, const std::vector<Node>& chain, size_t markers_before);
  void note_if_loop_is_removed(const View& view, Node turn, Position start, uint32_t end_line);

  const FunctionCode& code_;
  std::vector<std::vector<Node>> successors_;
  std::vector<std::vector<Node>> predecessors_;
  std::vector<std::vector<Node>> markers_of_source_;
  std::vector<bool> is_before_label_;
  std::vector<bool> is_in_removed_loop_;
  mutable std::vector<uint32_t> last_search_;
  mutable uint32_t searches_ = 0;
};

}  // namespace weft::sites

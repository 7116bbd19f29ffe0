#include "sites/marker_graph.h"

#include <algorithm>
#include <set>

#include "sites/label_finder.h"
#include "symbols/sorted.h"

namespace weft::sites {
namespace {

// What is put in the place of a loop is short.
constexpr size_t kLongestLoopSubstitute = 40;

}  // namespace

MarkerGraph::View::View(const MarkerGraph& graph, FunctionCode::SourceId source)
    : graph_(&graph), source_(source) {
  const FunctionCode& code = graph.code_;
  for (symbols::BlockIndex copy : code.sources()[source].copies) {
    while (copy != symbols::kOutermostBlock) {
      copy = code.function()->caller_of(copy);
      callers_.push_back(code.source_of(copy));
    }
  }
  symbols::sort_and_deduplicate(callers_);
}

bool MarkerGraph::View::is_own(Node node) const {
  const FunctionCode::Row* row = graph_->marker(node);
  return row != nullptr && row->source == source_;
}

Position MarkerGraph::View::statement_at(Node node) const {
  return is_own(node) && !graph_->marker(node)->is_header ? graph_->marker(node)->position() : Position{};
}

bool MarkerGraph::View::is_stop(Node node) const {
  const FunctionCode::Row* row = graph_->marker(node);
  if (row == nullptr) return !graph_->is_instruction(node);
  return row->source == source_ || std::ranges::binary_search(callers_, row->source);
}

bool MarkerGraph::View::starts_part(Node header) const {
  const FunctionCode& code = graph_->code_;
  return code.is_part() && graph_->marker(header)->instruction == code.graph().entry() &&
         source_ == code.source_of(symbols::kOutermostBlock);
}

void MarkerGraph::View::search(std::vector<Node> starts, Direction direction, const auto& visit) const {
  const uint32_t number = ++graph_->searches_;
  while (!starts.empty()) {
    const Node node = starts.back();
    starts.pop_back();
    if (std::exchange(graph_->last_search_[node], number) == number) continue;
    const bool stops = is_stop(node);
    visit(node, stops);
    const std::vector<Node>& further = graph_->neighbours(node, direction);
    if (!stops) starts.insert(starts.end(), further.begin(), further.end());
  }
}

std::vector<MarkerGraph::Node> MarkerGraph::View::stops_from(std::vector<Node> starts,
                                                             Direction direction) const {
  std::vector<Node> found;
  search(std::move(starts), direction, [&](Node node, bool stops) {
    if (stops) found.push_back(node);
  });
  return found;
}

std::vector<Index> MarkerGraph::View::instructions_beside(Node start, Direction direction) const {
  std::vector<Index> found;
  search(graph_->neighbours(start, direction), direction, [&](Node node, bool /*stops*/) {
    if (graph_->is_instruction(node)) found.push_back(node);
  });
  return found;
}

MarkerGraph::MarkerGraph(const FunctionCode& code)
    : code_(code),
      successors_(code.graph().size() + code.rows().size() + 2),
      predecessors_(successors_.size()),
      markers_of_source_(code.sources().size()),
      is_before_label_(successors_.size()),
      is_in_removed_loop_(successors_.size()),
      last_search_(successors_.size()) {
  const patch::FlowGraph& graph = code.graph();
  std::vector<Index> junctions;
  for (Index index = 0; index < graph.size(); index++) {
    Node first = index;
    const std::vector<Node> markers = chain_at(index);
    for (auto node = markers.rbegin(); node != markers.rend(); ++node)
      link(*node, std::exchange(first, *node));
    for (const Node node : markers) markers_of_source_[marker(node)->source].push_back(node);
    for (const Index predecessor : graph[index].predecessors) link(predecessor, first);
    if (index == graph.entry()) link(entry(), first);
    if (graph[index].leaves) link(index, exit());
    if (!markers.empty() && predecessors_[first].size() > 1) junctions.push_back(index);
  }

  LabelFinder labels(*this);
  for (const Index index : junctions) {
    const std::vector<Node> markers = chain_at(index);
    put_label(index, markers, labels.markers_before_label(index, markers));
  }
  for (FunctionCode::SourceId source = 0; source < code.sources().size(); source++) {
    const LabelFinder::Shape& shape = labels.shape_of(source);
    for (const Node node : shape.view.markers()) {
      const Position at = marker(node)->position();
      if (marker(node)->is_header || !shape.outline[at.line].heads_loop) continue;
      const Outline::Line& head = shape.outline[at.line];
      if (at.column != head.column)
        note_if_loop_is_removed(shape.view, node, {at.line, head.lacks_keyword ? 0 : head.column}, head.end);
    }
  }
}

const FunctionCode::Row* MarkerGraph::marker(Node node) const {
  return is_instruction(node) || node >= entry() ? nullptr : &code_.rows()[node - code_.graph().size()];
}

std::vector<MarkerGraph::Node> MarkerGraph::chain_at(Index index) const {
  std::vector<Node> markers;
  for (const FunctionCode::Row& row : code_.rows_at(index)) {
    if (row.row->is_statement && row.row->line != 0 && !row.continues_call)
      markers.push_back(code_.graph().size() + static_cast<Node>(&row - code_.rows().data()));
  }
  return markers;
}

void MarkerGraph::link(Node from, Node to) {
  successors_[from].push_back(to);
  predecessors_[to].push_back(from);
}

void MarkerGraph::put_label(Index index, const std::vector<Node>& chain, size_t markers_before) {
  if (markers_before == 0) return;
  for (size_t place = 0; place < markers_before; place++) is_before_label_[chain[place]] = true;
  for (const Index jump : code_.graph()[index].predecessors) {
    if (code_.graph().falls_into(jump, index)) continue;
    std::erase(successors_[jump], chain.front());
    std::erase(predecessors_[chain.front()], jump);
    link(jump, markers_before < chain.size() ? chain[markers_before] : index);
  }
}

// `turn` is a loop's step or its condition. If the loop was unrolled or peeled, another turn is beside it.
void MarkerGraph::note_if_loop_is_removed(const View& view, Node turn, Position start, uint32_t end_line) {
  const auto position_of = [&](Node node) { return view.statement_at(node); };
  const auto is_in_body = [&](Node node) {
    return position_of(node).line > start.line && position_of(node).line < end_line;
  };
  const std::vector<Node> earlier = view.stops_beside(turn, Direction::backward);
  if (earlier.empty() || !std::ranges::all_of(earlier, is_in_body)) return;
  std::set<Node> seen;
  for (std::vector<Node> later = {turn}; !later.empty();) {
    const Node node = later.back();
    later.pop_back();
    for (const Node next : view.stops_beside(node, Direction::forward)) {
      if (is_in_body(next) || (position_of(next).line == start.line && next <= node)) return;
      if (position_of(next).line == start.line && position_of(next) != start && seen.insert(next).second)
        later.push_back(next);
    }
  }

  seen.clear();
  std::vector<Node> body;
  size_t instructions = 0;
  for (std::vector<Node> pending = neighbours(turn, Direction::backward); !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (is_instruction(node) &&
        (++instructions > kLongestLoopSubstitute || code_.graph().trait_of(node) == patch::Trait::call))
      return;
    if (view.is_stop(node) && !is_in_body(node)) {
      const std::vector<Node> before = view.stops_beside(node, Direction::backward);
      const bool is_head = position_of(node).line == start.line;
      if (is_head && std::ranges::any_of(before, is_in_body)) return;
      if (!is_head || position_of(node) == start) continue;
    } else if (marker(node) != nullptr) {
      body.push_back(node);
    }
    std::ranges::copy(neighbours(node, Direction::backward), std::back_inserter(pending));
  }
  // A copy of a loop that the compiler knows to turn only once is beside others that do turn.
  const bool turns_elsewhere = std::ranges::any_of(view.markers(), [&](Node other) {
    const Index loop = code_.loops().innermost(marker(other)->instruction);
    return position_of(other) == position_of(turn) && loop != Loops::kNone &&
           !code_.loops().holds(loop, marker(turn)->instruction);
  });
  for (const Node node : body) is_in_removed_loop_[node] = !turns_elsewhere;
}

}  // namespace weft::sites

#include "sites/lost_statements.h"

#include <algorithm>

namespace weft::sites {
namespace {

using Node = MarkerGraph::Node;
using Direction = MarkerGraph::Direction;
using Edges = std::set<std::pair<Node, Node>>;

bool serves_only(const MarkerGraph::View& view, Node from, Node to, const Passages& passages) {
  const std::vector<Node> ends = view.stops_from({to}, Direction::forward);
  return std::ranges::all_of(view.stops_from({from}, Direction::backward), [&](Node start) {
    return std::ranges::all_of(ends, [&](Node end) { return passages.contains({start, end}); });
  });
}

Edges last_edges_that_serve_only(const MarkerGraph::View& view, const Passages& passages) {
  Edges edges;
  std::set<Node> seen;
  std::vector<Node> pending;
  for (const auto& [start, end] : passages) pending.push_back(end);
  while (!pending.empty()) {
    const Node to = pending.back();
    pending.pop_back();
    if (!seen.insert(to).second) continue;
    for (const Node from : view.graph().neighbours(to, Direction::backward)) {
      if (view.stops_from({from}, Direction::backward).empty()) continue;
      if (serves_only(view, from, to, passages)) {
        edges.emplace(from, to);
      } else if (!view.is_stop(from)) {
        pending.push_back(from);
      }
    }
  }
  return edges;
}

bool is_met_once(const MarkerGraph::View& view, Node start, const Edges& edges, const Passages& passages) {
  std::set<std::pair<Node, unsigned>> seen;
  for (std::vector<std::pair<Node, unsigned>> pending = {{start, 0}}; !pending.empty();) {
    const auto [from, met] = pending.back();
    pending.pop_back();
    if (!seen.emplace(from, met).second) continue;
    for (const Node to : view.graph().neighbours(from, Direction::forward)) {
      const unsigned now = met + (edges.contains({from, to}) ? 1 : 0);
      if (now > 1 || (view.is_stop(to) && (now == 1) != passages.contains({start, to}))) return false;
      if (!view.is_stop(to)) pending.emplace_back(to, now);
    }
  }
  return true;
}

std::optional<Run> place_on_edge(const MarkerGraph& graph, Node from, Node to) {
  using Kind = patch::Instruction::Kind;
  const patch::FlowGraph& flow = graph.code().graph();
  Run run{.code = &graph.code(), .instruction = from, .is_inferred = true};
  if (const FunctionCode::Row* marker = graph.marker(from)) {
    run.instruction = marker->instruction;
    run.is_fall_through_only = graph.is_before_label(from);
    return run;
  }
  if (!graph.is_instruction(from)) return std::nullopt;
  const Kind kind = flow[from].instruction.kind;
  if (to == graph.exit()) return flow[from].successors.empty() ? std::optional(run) : std::nullopt;
  const Index target = graph.is_instruction(to) ? to : graph.marker(to)->instruction;
  if (flow[target].predecessors.size() == 1 && target != flow.entry()) {
    run.instruction = target;
  } else if (kind == Kind::conditional_jump) {
    run.condition_code = flow.condition_for(from, target);
  } else if (kind != Kind::jump) {
    const auto is_direct = [&](Index other) {
      return other == from || flow[other].instruction.is_direct_jump();
    };
    if (!flow.falls_into(from, target) || !std::ranges::all_of(flow[target].predecessors, is_direct))
      return std::nullopt;
    run.instruction = target;
    run.is_fall_through_only = true;
  }
  return run;
}

}  // namespace

std::optional<std::vector<Run>> places_on(const MarkerGraph::View& view, const Passages& passages) {
  const Edges edges = last_edges_that_serve_only(view, passages);
  for (const auto& [start, end] : passages) {
    if (!is_met_once(view, start, edges, passages)) return std::nullopt;
  }
  std::vector<Run> runs;
  for (const auto& [from, to] : edges) {
    std::optional<Run> run = place_on_edge(view.graph(), from, to);
    const std::vector<symbols::BlockIndex>& copies = view.graph().code().sources()[view.source()].copies;
    if (!run || copies.empty()) return std::nullopt;
    run->copy = copies.front();
    runs.push_back(*run);
  }
  return runs;
}

}  // namespace weft::sites

#include "sites/marker_steps.h"

#include <algorithm>

namespace weft::sites {

bool Step::stays_in_machine_loop() const {
  const MarkerGraph& graph = view->graph();
  if (!view->is_own(from_node) || !view->is_own(to_node)) return false;
  const Index start = graph.marker(from_node)->instruction;
  const Index end = graph.marker(to_node)->instruction;
  const Loops& loops = graph.code().loops();
  const bool goes_back = start == end ? to_node <= from_node : loops.is_back_edge(start, end);
  return goes_back && loops.innermost(end) != Loops::kNone;
}

bool Step::calls_part() const {
  return std::ranges::any_of(view->graph().code().sources()[view->source()].calls_of_part, [&](Index call) {
    return std::ranges::count(view->stops_beside(call, MarkerGraph::Direction::backward), from_node) != 0 &&
           std::ranges::count(view->stops_beside(call, MarkerGraph::Direction::forward), to_node) != 0;
  });
}

MarkerSteps::MarkerSteps(std::span<const MarkerGraph::View> views) {
  using Direction = MarkerGraph::Direction;
  for (const MarkerGraph::View& view : views) {
    const auto position_of = [&](MarkerGraph::Node node) {
      return view.is_own(node) && view.graph().marker(node)->is_header ? Step::kHeader
                                                                       : view.statement_at(node);
    };
    for (const MarkerGraph::Node node : view.markers()) {
      const Position own = position_of(node);
      std::vector<Step>& arriving = to_[own.line].emplace_back();
      for (const MarkerGraph::Node from : view.stops_beside(node, Direction::backward))
        arriving.push_back({&view, from, node, position_of(from), own});
      if (arriving.empty()) arriving.push_back({&view, view.graph().exit(), node, Step::kUnwinder, own});
      std::vector<Step> leaving;
      for (const MarkerGraph::Node to : view.stops_beside(node, Direction::forward))
        leaving.push_back({&view, node, to, own, position_of(to)});
      if (!leaving.empty()) from_[own.line].push_back(std::move(leaving));
    }
  }
}

const MarkerSteps::ByMarker& MarkerSteps::at(const std::map<uint32_t, ByMarker>& steps, uint32_t line) {
  static const ByMarker kNone;
  const auto found = steps.find(line);
  return found != steps.end() ? found->second : kNone;
}

}  // namespace weft::sites

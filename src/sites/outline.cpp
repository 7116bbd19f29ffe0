#include "sites/outline.h"

#include <algorithm>

#include "sites/nesting.h"

namespace weft::sites {

Outline::Outline(std::span<const MarkerGraph::View> views) {
  for (const MarkerGraph::View& view : views) {
    for (const MarkerGraph::Node node : view.markers()) {
      const Position position = view.statement_at(node);
      if (position.line == 0) continue;
      Line& line = lines_[position.line];
      line.column = std::min(line.column, position.column);
      line.last_column = std::max(line.last_column, position.column);
    }
  }
  for (const MarkerGraph::View& view : views) {
    add_code(view);
    add_steps(view);
  }
  find_nesting(lines_);
}

void Outline::add_code(const MarkerGraph::View& view) {
  for (const auto& [number, code] : view.graph().code().sources()[view.source()].lines) {
    const auto line = lines_.find(number);
    if (line == lines_.end()) continue;
    line->second.has_code = true;
    line->second.branches |= code.branches;
    line->second.works |= code.works;
  }
}

void Outline::add_steps(const MarkerGraph::View& view) {
  const MarkerGraph& graph = view.graph();
  for (const MarkerGraph::Node node : view.markers()) {
    const uint32_t from = view.statement_at(node).line;
    if (from == 0) continue;
    for (const MarkerGraph::Node next : view.stops_beside(node, MarkerGraph::Direction::forward)) {
      const Position to = view.statement_at(next);
      if (to.line != from) lines_[from].next.insert(to.line);
      if (to.line > from && starts_line(to)) lines_[to.line].earlier.insert(from);
      if (to.line == 0 || to.line >= from) continue;
      Line& head = lines_[to.line];
      head.last_returning = std::max(head.last_returning, from);
      head.returns_to_later_part |= !starts_line(to);
      head.is_in_machine_loop |=
          graph.code().loops().innermost(graph.marker(next)->instruction) != Loops::kNone;
    }
  }
}

uint32_t Outline::before(uint32_t line) const {
  const auto found = lines_.lower_bound(line);
  return found != lines_.begin() ? std::prev(found)->first : 0;
}

uint32_t Outline::after(uint32_t line) const {
  const auto found = lines_.upper_bound(line);
  return found != lines_.end() ? found->first : kEnd;
}

bool Outline::is_plain(uint32_t line) const {
  const Line& own = lines_.at(line);
  return !own.branches && !own.has_several_statements() && !has_body(line);
}

}  // namespace weft::sites

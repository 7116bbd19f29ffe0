#include "sites/label_finder.h"

#include <algorithm>

namespace weft::sites {

const LabelFinder::Shape& LabelFinder::shape_of(FunctionCode::SourceId source) {
  auto known = shapes_.find(source);
  if (known == shapes_.end()) {
    const MarkerGraph::View view(graph_, source);
    known = shapes_.emplace(source, Shape{view, Outline({&view, 1})}).first;
  }
  return known->second;
}

std::vector<Position> LabelFinder::last_markers(const Shape& shape, std::vector<Node> ways) const {
  std::vector<Position> positions;
  for (const Node stop : shape.view.stops_from(std::move(ways), MarkerGraph::Direction::backward))
    positions.push_back(shape.view.statement_at(stop));
  return positions;
}

size_t LabelFinder::markers_before_label(Index index, const std::vector<Node>& markers) {
  const FunctionCode& code = graph_.code();
  std::vector<Node> falls;
  std::vector<Node> jumps;
  std::vector<Node> loops;
  for (const Node way : graph_.neighbours(markers.front(), MarkerGraph::Direction::backward)) {
    const bool is_jump = graph_.is_instruction(way) && !code.graph().falls_into(way, index);
    (is_jump ? jumps : falls).push_back(way);
    if (is_jump && code.loops().is_back_edge(way, index)) loops.push_back(way);
    if (is_jump && !code.graph()[way].instruction.is_direct_jump()) return 0;
  }
  if (falls.empty() || jumps.empty()) return 0;
  // Markers before an aligned label have the address of its padding.
  if (graph_.is_instruction(falls.front()) && code.graph()[falls.front()].instruction.is_filler()) return 0;

  size_t before = graph_.is_instruction(falls.front()) ? 0 : 1;  // the prologue
  std::map<FunctionCode::SourceId, std::vector<size_t>> places;
  for (size_t place = 0; place < markers.size(); place++) {
    const FunctionCode::Row& marker = *graph_.marker(markers[place]);
    if (!marker.is_header) places[marker.source].push_back(place);
  }
  for (const auto& [source, own] : places) {
    const Shape& shape = shape_of(source);
    Junction junction{index,
                      &shape,
                      {},
                      last_markers(shape, falls),
                      last_markers(shape, jumps),
                      last_markers(shape, loops)};
    for (const size_t place : own) junction.markers.push_back(graph_.marker(markers[place])->position());
    const size_t count = std::max(up_to_start_of_loop(junction), ends_of_falling_block(junction));
    if (count != 0) before = std::max(before, own[count - 1] + 1);
  }
  return before;
}

// A loop's own statement starts once, before the place that its turns come back to.
size_t LabelFinder::up_to_start_of_loop(const Junction& junction) {
  if (junction.looping.empty()) return 0;
  const Outline& outline = junction.shape->outline;
  const uint32_t earliest = std::ranges::min(junction.looping).line;
  for (size_t count = junction.markers.size(); count > 0; count--) {
    const Position marker = junction.markers[count - 1];
    const Outline::Line& line = outline[marker.line];
    if (marker.line < earliest && line.end <= earliest && outline[earliest].heads_loop &&
        count < junction.markers.size() && junction.markers[count].line >= earliest &&
        junction.markers[count].line < outline[earliest].end)
      return count;
    if (!outline.starts_line(marker) || marker.line > earliest) continue;
    const bool is_head_of_turns =
        earliest == marker.line && line.has_several_statements() &&
        std::ranges::none_of(junction.looping, [&](Position last) { return last == marker; });
    // Such as `do` and `for (;;)`.
    const bool only_encloses = !line.branches && !outline.is_plain(marker.line) &&
                               !line.has_several_statements() && earliest > marker.line;
    const bool goes_on = count < junction.markers.size();
    if (line.lacks_keyword) return count - 1;
    if (goes_on && (is_head_of_turns || only_encloses)) return count;
  }
  return 0;
}

// A statement is reached from the one before it in its block, and the first in a block from the block's head.
size_t LabelFinder::ends_of_falling_block(const Junction& junction) const {
  const Outline& outline = junction.shape->outline;
  std::vector<Position> last = junction.falling;
  size_t count = 0;
  for (size_t place = 0; place < junction.markers.size() && !last.empty(); place++) {
    const Position marker = junction.markers[place];
    const uint32_t previous = outline.before(marker.line);
    const auto is_on_previous = [&](Position other) { return other.line == previous; };
    const auto is_on_same = [&](Position other) { return other.line == marker.line && other <= marker; };
    const bool follows_previous = previous != 0 && outline.starts_line(marker) &&
                                  !outline[marker.line].lacks_keyword &&
                                  (outline[marker.line].parent == previous ||
                                   outline[marker.line].parent == outline[previous].parent) &&
                                  std::ranges::all_of(last, is_on_previous);
    const auto may_lead_here = [&](Position other) {
      return is_on_previous(other) || other.line == marker.line;
    };
    if (follows_previous && std::ranges::none_of(junction.jumping, may_lead_here)) {
      // A `case` and a label do have several ways in, and so has a loop's body.
      const bool starts_body = outline[marker.line].parent == previous &&
                               (!junction.looping.empty() || outline[previous].heads_loop);
      if (starts_body || (place + 1 == junction.markers.size() && has_code_from(junction, marker.line)))
        break;
      count = place + 1;
    } else if (!std::ranges::all_of(last, is_on_same)) {
      break;
    }
    last = {marker};
  }
  return count;
}

// Whether the line's code starts in the block at the label.
bool LabelFinder::has_code_from(const Junction& junction, uint32_t line) const {
  const FunctionCode& code = graph_.code();
  const auto is_of_line = [&](Index index) {
    const FunctionCode::Row* row = code.row_of(index);
    return row != nullptr && row->row->line == line && row->source == junction.shape->view.source();
  };
  if (junction.index != 0 && is_of_line(junction.index - 1)) return false;
  Index index = junction.index;
  do {
    if (is_of_line(index)) return true;
  } while (++index < code.graph().size() && code.graph().continues_block(index));
  return false;
}

}  // namespace weft::sites

#include "sites/outline.h"

#include <algorithm>

namespace weft::sites {

void Outline::add_code(const MarkerGraph::View& view) {
  const FunctionCode& code = view.graph().code();
  for (const MarkerGraph::Node node : view.markers()) {
    const FunctionCode::Row& marker = *view.graph().marker(node);
    if (marker.is_header) continue;
    Line& line = lines_[marker.row->line];
    line.has_several_statements |= line.column != UINT32_MAX && line.column != marker.row->column;
    line.indent = line.column = std::min<uint32_t>(line.column, marker.row->column);
  }
  for (const uint32_t branching : code.sources()[view.source()].branching_lines) {
    if (has(branching)) lines_[branching].branches = true;
  }
}

// Inner ones first, since the column of a head without its keyword misleads.
void Outline::find_loops() {
  for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
    if (line->second.last_returning != 0) find_loop(line->first);
  }
  for (auto& [number, line] : lines_) {
    const uint32_t previous = line.lacks_keyword() ? parent_of(number) : 0;
    const bool may_be_parent = previous == before(number) && previous != 0 &&
                               (lines_[previous].branches || lines_[previous].heads_loop);
    if (previous != 0 && !may_be_parent &&
        !(lines_[previous].heads_loop && lines_[previous].last_returning > number))
      line.indent = lines_[previous].indent;
  }
}

// The end of a body leads to the loop's step or to its condition.
void Outline::find_loop(uint32_t line) {
  Line& head = lines_[line];
  const uint32_t body = lines_[after(line)].indent;
  if (head.indent < body) {
    // Those of `for (;;)` and of a `for` over a range come back to their first marker.
    const bool is_bare = !head.branches && !head.has_several_statements;
    const bool is_over_range = head.has_several_statements && head.last_returning < after_statement(line);
    head.heads_loop = head.returns_to_later_part || (head.is_in_machine_loop && (is_bare || is_over_range));
    return;
  }
  const auto leaves_body = [&](const auto& other) { return other.second.indent < body; };
  const bool holds_all =
      std::none_of(lines_.upper_bound(line), lines_.upper_bound(head.last_returning), leaves_body);
  const bool is_evident =
      head.returns_to_later_part || (head.is_in_machine_loop && head.branches && holds_all);
  if (head.indent == body || !is_evident || (!holds_all && !head.is_in_machine_loop)) return;
  head.heads_loop = true;
  head.indent = body - 1;
}

void Outline::add_steps(const MarkerGraph::View& view) {
  const MarkerGraph& graph = view.graph();
  for (const MarkerGraph::Node node : view.markers()) {
    const FunctionCode::Row& from = *graph.marker(node);
    if (from.is_header) continue;
    for (const MarkerGraph::Node next : view.stops_beside(node, MarkerGraph::Direction::forward)) {
      const Position to =
          view.is_own(next) && !graph.marker(next)->is_header ? graph.marker(next)->position() : Position{};
      if (to.line != from.row->line) lines_[from.row->line].next.insert(to.line);
      if (to.line == 0 || to.line >= from.row->line) continue;
      Line& head = lines_[to.line];
      head.last_returning = std::max(head.last_returning, from.row->line);
      head.returns_to_later_part |= !starts_line(to);
      head.is_in_machine_loop |=
          graph.code().loops().innermost(graph.marker(next)->instruction) != Loops::kNone;
    }
  }
}

void Outline::add_labels(const symbols::Die& function) {
  std::vector<symbols::Die> blocks = {function};
  while (!blocks.empty()) {
    const symbols::Die block = blocks.back();
    blocks.pop_back();
    for (const symbols::Die& child : block.children()) {
      if (child.tag() == DW_TAG_lexical_block) blocks.push_back(child);
      if (child.tag() == DW_TAG_label)
        labels_.insert(static_cast<uint32_t>(child.number(DW_AT_decl_line).value_or(0)));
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

uint32_t Outline::parent_of(uint32_t line) const {
  const auto own = lines_.find(line);
  const auto found = std::find_if(std::make_reverse_iterator(own), lines_.rend(), [&](const auto& other) {
    return other.second.indent < own->second.indent;
  });
  return found != lines_.rend() ? found->first : 0;
}

uint32_t Outline::after_statement(uint32_t line) const {
  const auto own = lines_.find(line);
  const auto found = std::find_if(std::next(own), lines_.end(), [&](const auto& other) {
    return other.second.indent <= own->second.indent;
  });
  return found != lines_.end() ? found->first : kEnd;
}

uint32_t Outline::after_block(uint32_t line) const {
  const auto own = lines_.find(line);
  const auto found = std::find_if(std::next(own), lines_.end(), [&](const auto& other) {
    return other.second.indent < own->second.indent;
  });
  const auto label = labels_.upper_bound(line);
  return std::min(found != lines_.end() ? found->first : kEnd, label != labels_.end() ? *label : kEnd);
}

bool Outline::has_label_in(uint32_t after, uint32_t last) const {
  const auto label = labels_.upper_bound(after);
  return label != labels_.end() && *label <= last;
}

bool Outline::is_plain(uint32_t line) const {
  const Line& own = lines_.at(line);
  const uint32_t next = after(line);
  return !own.branches && !own.has_several_statements &&
         (next == kEnd || lines_.at(next).indent <= own.indent);
}

}  // namespace weft::sites

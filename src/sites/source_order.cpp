#include "sites/source_order.h"

#include <algorithm>

namespace weft::sites {

SourceOrder::SourceOrder(const Outline& outline, const symbols::Die& function) : outline_(outline) {
  if (function) add_labels(function);
  for (const auto& [number, line] : outline.lines()) find_dominator(number);
  for (const auto& [number, line] : outline.lines()) find_follower(number);
}

void SourceOrder::add_labels(const symbols::Die& function) {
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

bool SourceOrder::has_label(uint32_t line) const {
  const auto label = labels_.upper_bound(outline_.before(line));
  return label != labels_.end() && *label <= line;
}

// From one of the lines between `first` and `end`. The head of a loop is often passed over on the way in.
bool SourceOrder::flows_into(uint32_t first, uint32_t end, uint32_t line) const {
  const auto is_source = [&](uint32_t from) { return from >= first && from < end; };
  for (; !std::ranges::any_of(outline_[line].earlier, is_source); line = outline_.after(line)) {
    if (!outline_[line].heads_loop || !outline_.has_body(line)) return false;
  }
  return true;
}

size_t SourceOrder::branches_of(uint32_t head) const {
  return static_cast<size_t>(std::ranges::count_if(
      outline_[head].next, [&](uint32_t next) { return next != 0 && outline_[next].parent == head; }));
}

uint32_t SourceOrder::around(uint32_t one, uint32_t other) const {
  while (one != 0 && one != other && !outline_.encloses(one, other)) one = outline_[one].parent;
  return one;
}

// An `else` and a `case` have no markers, so only the flow shows that two lines are in one block.
void SourceOrder::find_dominator(uint32_t line) {
  Links& links = links_[line];
  if (has_label(line)) return;
  const uint32_t parent = outline_[line].parent;
  uint32_t previous = outline_.before(line);
  while (previous != parent && outline_[previous].parent != parent) previous = outline_[previous].parent;
  // Such as a loop's step on a line of its own.
  if (previous != parent && outline_[previous].is_floating && outline_[previous].earlier.empty())
    previous = parent;
  links.dominator = previous;
  if (previous == parent || parent == 0 || outline_[parent].heads_loop) return;
  const bool is_from_head = flows_into(parent, parent + 1, line);
  const bool is_from_previous = outline_[line].else_of == 0 && flows_into(previous, line, line);
  if (!is_from_previous || (is_from_head && branches_of(parent) > 2)) links.dominator = parent;
  links.is_only_from_head = is_from_head && !is_from_previous;
}

// Nothing tells a jump from another statement but where it is seen to lead.
void SourceOrder::find_follower(uint32_t line) {
  const Outline::Line& own = outline_[line];
  if (outline_.is_plain(line)) {
    const auto next = own.next.upper_bound(line);
    if (next != own.next.end() && lines_before(line, *next).empty() && !are_apart(line, *next) &&
        (*next == own.end || !has_label(*next) || own.next.size() == 1))
      links_[line].follower = *next;
    return;
  }
  // The last statement of a branch is followed by what follows its `if`.
  uint32_t last = line;
  while (outline_[last].end != Outline::kEnd && dominator_of(outline_[last].end) != last &&
         !(has_label(outline_[last].end) && outline_[outline_[last].end].parent == outline_[last].parent)) {
    last = outline_[last].parent;
    if (last == 0 || outline_[last].heads_loop) return;
  }
  const uint32_t next = outline_[last].end;
  if (next == Outline::kEnd) return;
  if (flows_into(line, own.end, next)) links_[line].follower = next;
}

std::vector<uint32_t> SourceOrder::lines_before(uint32_t from, uint32_t to) const {
  std::vector<uint32_t> lines;
  if (to == 0 || to == from) return lines;
  // A step back starts a turn of a loop that holds both.
  if (to < from) {
    from = around(to, from);
    while (from != 0 && !outline_[from].heads_loop) from = outline_[from].parent;
    if (from == 0 || from == to) return lines;
  }
  for (uint32_t line = dominator_of(to); line != Outline::kEnd && line > from; line = dominator_of(line))
    lines.push_back(line);
  // A `goto` may lead into a block.
  const uint32_t first = lines.empty() ? to : lines.back();
  if (has_label(first) && to > from && first > from) lines.clear();
  return lines;
}

bool SourceOrder::are_apart(uint32_t from, uint32_t to) const {
  if (to <= from) return false;
  while (dominator_of(to) != Outline::kEnd && dominator_of(to) > from) to = dominator_of(to);
  return links_.at(to).is_only_from_head && dominator_of(to) < from;
}

std::vector<uint32_t> SourceOrder::lines_after(uint32_t from, uint32_t to) const {
  std::vector<uint32_t> lines;
  for (uint32_t line = from; line != 0;) {
    const uint32_t follower = follower_of(line);
    if (follower == 0 || (to >= line && to <= follower)) break;
    lines.push_back(line = follower);
  }
  return lines;
}

}  // namespace weft::sites

#include "sites/nesting.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace weft::sites {
namespace {

using Line = Outline::Line;
using Lines = Outline::Lines;

constexpr uint32_t kTabWidth = 8;

// Whether `line` starts where a statement after the `else` of `head` would.
bool is_in_place_of_else(const Line& head, const Line& line) {
  const uint32_t shift = line.column - head.column;
  constexpr uint32_t kBrace = sizeof "}";
  if (head.else_of != 0) return shift == 0 || shift == kBrace || shift == -kBrace;
  return shift == sizeof "else" || shift == kBrace + sizeof "else";
}

void find_elses(Lines& lines) {
  for (auto& [number, line] : lines) {
    if (line.last_returning != 0) continue;
    for (const uint32_t head : line.earlier) {
      const bool is_next = lines.upper_bound(head)->first == number;
      if (is_in_place_of_else(lines[head], line) &&
          !(is_next && lines[head].else_of != 0 && lines[head].column != line.column))
        line.else_of = head;
    }
  }
}

// A column counts bytes. Where a tab stands for several levels, as in GNU's code, some lines so seem to be
// left of the function's first.
void find_indents(Lines& lines) {
  constexpr uint32_t kWidestStep = 4;
  for (auto& [number, line] : lines) line.indent = line.column - std::min(line.column, 1U);
  const uint32_t level = lines.begin()->second.indent;
  const auto is_left_of_first = [&](const Line& line) { return line.indent != 0 && line.indent < level; };
  if ((level != 2 && level != 4) || std::ranges::none_of(lines | std::views::values, is_left_of_first))
    return;
  uint32_t previous = level;
  uint32_t limit = level;
  for (auto& [number, line] : lines) {
    const uint32_t bytes = line.indent;
    std::optional<uint32_t> deepest;
    for (uint32_t spaces = 0; spaces < kTabWidth && spaces <= bytes; spaces += level) {
      const uint32_t indent = (bytes - spaces) * kTabWidth + spaces;
      if (indent <= limit && !deepest && line.else_of == 0) deepest = indent;
    }
    line.indent = deepest.value_or(bytes + (previous / kTabWidth + 1) * (kTabWidth - 1));
    if (deepest && line.last_returning == 0) limit = previous = *deepest;
    limit += kWidestStep;
  }
}

// The commonest step to the right, counting the one from the margin.
uint32_t width_of_level(const Lines& lines) {
  std::array<uint32_t, kTabWidth + 1> steps{};
  uint32_t previous = 0;
  for (const auto& [number, line] : lines) {
    if (line.else_of != 0) continue;
    if (line.last_returning == 0 && line.indent > previous && line.indent - previous <= kTabWidth)
      steps[line.indent - previous]++;
    previous = line.indent;
  }
  const auto* const commonest = std::ranges::max_element(steps);
  return *commonest != 0 ? static_cast<uint32_t>(commonest - steps.data()) : kTabWidth / 2;
}

// The end of a body leads to the loop's step or to its condition.
void find_loop(Lines& lines, Lines::iterator place, uint32_t level) {
  auto& [number, head] = *place;
  const auto first = std::next(place);
  const uint32_t body = first->second.indent;
  const auto leaves_body = [&](const auto& other) {
    return other.second.indent < std::min(body, head.indent + 1);
  };
  const bool holds_all = std::none_of(first, lines.upper_bound(head.last_returning), leaves_body);
  if (head.indent < body) {
    // Those of `for (;;)` and of a `for` over a range come back to their first marker.
    const bool is_bare = !head.branches && !head.has_several_statements();
    const bool is_over_range = head.has_several_statements() && holds_all;
    head.heads_loop = head.returns_to_later_part || (head.is_in_machine_loop && (is_bare || is_over_range));
    return;
  }
  const bool leads_out = *head.next.begin() < number || *head.next.rbegin() > head.last_returning;
  const bool decides =
      (head.next.contains(first->first) && leads_out) || (head.is_in_machine_loop && head.branches);
  const Line* previous = place != lines.begin() ? &std::prev(place)->second : nullptr;
  const bool is_in_line =
      previous != nullptr && previous->column == head.column && previous->last_returning == 0;
  const bool is_evident =
      head.returns_to_later_part ? holds_all || head.is_in_machine_loop : holds_all && decides && !is_in_line;
  if (head.indent == body || !is_evident) return;
  head.heads_loop = head.lacks_keyword = true;
  head.indent = body - std::min(body, body > level ? level : 1);
}

// Puts each line under one of the statements that are open above it.
class TreeBuilder {
 public:
  TreeBuilder(Lines& lines, uint32_t level) : lines_(lines), level_(level) {}

  void add(uint32_t number, Line& line) {
    const Line* previous = open_.empty() ? nullptr : &lines_[open_.back()];
    const bool is_far_right = previous != nullptr && line.indent > previous->indent + 2 * level_;
    if (std::ranges::count(open_, line.else_of) == 0) line.else_of = 0;
    if (line.else_of == 0 && is_far_right && !line.heads_loop) {
      for (const uint32_t head : open_) {
        if (is_in_place_of_else(lines_[head], line)) line.else_of = head;
      }
    }
    if (line.else_of != 0) {
      close_while(number, [&](uint32_t it) { return it != line.else_of; });
      line.indent = lines_[line.else_of].indent;
    } else if (is_far_right && !line.heads_loop) {
      add_floating(number, line);
    } else {
      if (line.lacks_keyword && previous != nullptr && !previous->branches && !previous->heads_loop)
        line.indent = std::min(line.indent, previous->indent);
      close_while(number, [&](uint32_t it) { return lines_[it].indent >= line.indent; });
      // A bare block after a loop is indented like its body.
      close_while(number, [&](uint32_t it) {
        return lines_[it].heads_loop && lines_[it].last_returning < number && line.earlier.contains(it);
      });
    }
    line.parent = open_.empty() ? 0 : open_.back();
    open_.push_back(number);
  }

 private:
  void close_while(uint32_t number, const auto& is_over) {
    for (; !open_.empty() && is_over(open_.back()); open_.pop_back()) lines_[open_.back()].end = number;
  }

  // It is in the innermost statement that holds all the ways to it. From a head, those lead to a branch.
  void add_floating(uint32_t number, Line& line) {
    line.is_floating = true;
    line.indent = lines_[open_.back()].indent;
    const uint32_t first = line.earlier.empty() ? open_.back() : *line.earlier.begin();
    const auto is_branch_of = [&](uint32_t head) {
      const Line& own = lines_[head];
      return head == first && !own.heads_loop &&
             (own.next.size() > 2 || (own.branches && line.earlier.size() == 1 && head != open_.back()));
    };
    close_while(number, [&](uint32_t it) {
      const bool is_over =
          it >= first && !is_branch_of(it) &&
          !(it == open_.back() && lines_[it].heads_loop && lines_[it].last_returning >= number);
      line.indent = is_over ? lines_[it].indent : std::max(line.indent, lines_[it].indent + level_);
      return is_over;
    });
  }

  Lines& lines_;
  uint32_t level_;
  std::vector<uint32_t> open_;
};

}  // namespace

void find_nesting(Lines& lines) {
  if (lines.empty()) return;
  find_elses(lines);
  find_indents(lines);
  const uint32_t level = width_of_level(lines);
  // Inner ones first, since the column of a head without its keyword misleads.
  for (auto line = lines.end(); line != lines.begin();) {
    if ((--line)->second.last_returning != 0 && !line->second.next.empty()) find_loop(lines, line, level);
  }
  TreeBuilder tree(lines, level);
  for (auto& [number, line] : lines) tree.add(number, line);
}

}  // namespace weft::sites

// Each rule here was kept for what it corrects or catches in the comparison with gcov, against the right
// counts that it marks.
#include "sites/marker_audit.h"

#include <algorithm>
#include <ranges>

namespace weft::sites {
namespace {

// An interpreter's computed `goto` leads anywhere, from hundreds of places.
constexpr size_t kMostAuditedWays = 64;

class MarkerAudit {
 public:
  MarkerAudit(const Outline& outline, const SourceOrder& order, const MarkerSteps& steps)
      : outline_(outline), order_(order), steps_(steps) {}

  std::map<uint32_t, Finding> run() && {
    for (const std::vector<Step>& ways : steps_.from(0)) {
      for (const Step& step : ways) {
        if (!step.view->starts_part(step.from_node)) read_step(step, ways);
      }
    }
    for (const auto& [number, line] : outline_.lines()) {
      findings_.try_emplace(number);
      for (const std::vector<Step>& ways : steps_.from(number)) {
        if (ways.size() > kMostAuditedWays) continue;
        for (const Step& step : ways) read_step(step, ways);
        read_choice(ways);
      }
      for (const Step& step : steps_.to(number) | std::views::join) {
        if (step.from == Step::kOutside) read_step(step, {});
      }
      if (line.is_floating && line.branches) mark(number, Doubt::dropped);
    }
    return std::move(findings_);
  }

 private:
  // What the instructions between a marker and the next ones do.
  struct Choice {
    std::set<uint32_t> targets;  // the lines that it leads to
    bool has_branch = false;
    bool has_own_branch = false;  // of the marker's line
    bool selects = false;         // by a conditional move or the like
  };

  void mark(uint32_t line, Doubt doubt) { findings_[line].doubt = doubt; }

  // With the lines that run whenever it does.
  void mark_block(uint32_t line) {
    mark(line, Doubt::merged);
    while (outline_.is_plain(line)) {
      const uint32_t next = order_.follower_of(line);
      if (next == 0 || order_.dominator_of(next) != line) return;
      mark(line = next, Doubt::merged);
    }
  }

  [[nodiscard]] bool only_works(uint32_t line) const {
    return outline_[line].works && outline_.is_plain(line);
  }

  // Such as `if (done) return;`, or an `if` whose body has left no marker.
  [[nodiscard]] bool has_hidden_body(uint32_t line) const {
    return line != 0 && !outline_.has_body(line) && outline_[line].branches &&
           outline_.after(line) > line + 1;
  }

  // `ways` are all the steps from its marker.
  void read_step(const Step& step, Steps ways) {
    const uint32_t from = step.from.line;
    const uint32_t to = step.to.line;
    if (from == to) return;
    if (const uint32_t loop = loop_entered_by_its_end(step)) {
      findings_[to].strayed_on.push_back(step);
      if (from == loop) return;
      findings_[loop].lost_on.push_back(step);
      for (const uint32_t line : order_.lines_before(from, loop)) findings_[line].lost_on.push_back(step);
      return;
    }
    if (order_.are_apart(from, to)) return mark(to, Doubt::merged);
    if (leads_to_merged_statement(step)) mark_block(to);
    const std::vector<uint32_t> before = order_.lines_before(from, to);
    const std::vector<uint32_t> after = order_.lines_after(from, to);
    if ((before.empty() && after.empty()) || step.calls_part()) return;
    if (!before.empty()) read_lines_before(step, ways, before, after);
    if (!after.empty()) read_lines_after(step, ways, before, after);
  }

  // The markers at the end of a loop's body may be moved to its test, which the way into the loop passes too.
  [[nodiscard]] uint32_t loop_entered_by_its_end(const Step& step) const {
    if (step.to.line <= step.from.line) return 0;
    const uint32_t loop = outline_[step.to.line].parent;
    if (loop == 0 || !outline_[loop].heads_loop || order_.dominator_of(step.to.line) == loop) return 0;
    const bool is_from_test =
        step.from.line == loop && (!outline_.starts_line(step.from) || outline_[loop].lacks_keyword);
    if (step.from.line > loop || is_from_test) return 0;
    const MarkerGraph& graph = step.view->graph();
    for (MarkerGraph::Node node = step.to_node; graph.marker(node) != nullptr;
         node = graph.neighbours(node, MarkerGraph::Direction::forward).front()) {
      if (step.view->statement_at(node).line == loop) return loop;
    }
    return 0;
  }

  // A step back that is no loop's turn: the compiler has merged an equal statement further down with this
  // one.
  [[nodiscard]] bool leads_to_merged_statement(const Step& step) const {
    const uint32_t to = step.to.line;
    if (to == 0 || to > step.from.line || !outline_.starts_line(step.to) || order_.has_label(to))
      return false;
    const MarkerGraph& graph = step.view->graph();
    return !(outline_[to].heads_loop && outline_.encloses(to, step.from.line)) &&
           graph.code().loops().innermost(graph.marker(step.to_node)->instruction) == Loops::kNone;
  }

  // The source cannot reach the step's end without these lines. Either their markers are lost, or that end
  // also serves a statement that has none.
  void read_lines_before(const Step& step, Steps ways, std::span<const uint32_t> before,
                         std::span<const uint32_t> after) {
    const uint32_t from = step.from.line;
    const uint32_t to = step.to.line;
    const bool is_from_outside = step.from == Step::kOutside;
    // A line that calls or stores would have left code, so it has not run.
    if (std::ranges::any_of(before, [&](uint32_t line) { return only_works(line); })) {
      if (is_from_outside) mark(to, Doubt::merged);
      return;
    }
    const auto starts_branch = [&](const Step& other) { return other.to.line == before.back(); };
    const bool may_be_other_branch = from != 0 && from == outline_[before.back()].parent &&
                                     !outline_[from].heads_loop && std::ranges::any_of(ways, starts_branch);
    const bool may_be_hidden_body = has_hidden_body(from) && std::ranges::any_of(before, [&](uint32_t line) {
                                      return outline_.encloses(line, to);
                                    });
    const bool is_unclear = is_from_outside || to < from || may_be_other_branch || may_be_hidden_body;
    if (is_unclear) mark(to, Doubt::merged);
    for (const uint32_t line : before) {
      const bool must_follow = std::ranges::count(after, line) != 0 && !has_hidden_body(from);
      const bool enters_loop =
          outline_[line].heads_loop && outline_.encloses(line, to) && to > from && !may_be_other_branch;
      if (!is_unclear || must_follow || enters_loop) {
        findings_[line].lost_on.push_back(step);
      } else {
        mark(line, Doubt::dropped);
      }
    }
  }

  // The source goes on to these lines, unless the step's first statement jumps.
  void read_lines_after(const Step& step, Steps ways, std::span<const uint32_t> before,
                        std::span<const uint32_t> after) {
    const uint32_t from = step.from.line;
    const Outline::Line& first = outline_[from];
    const Outline::Line& next = outline_[after.front()];
    const bool next_is_head = outline_.has_body(after.front()) || next.has_several_statements();
    // The choice is that of a function that it calls inline, as in `if (inlined()) return`.
    const bool has_choice = std::ranges::any_of(
        ways, [&](const Step& other) { return other.to.line != step.to.line && other.to.line != from; });
    const bool is_plain = outline_.is_plain(from);
    const bool has_body = outline_.has_body(from);
    const bool goes_on = first.heads_loop ? true
                         : is_plain       ? !has_choice || (next_is_head && !next.branches)
                         : has_body       ? !next.has_code && !next_is_head
                                          : first.has_several_statements() && next_is_head && next.branches;
    for (const uint32_t line : after) {
      if (only_works(line)) {
        if (line == after.front() && is_plain && !has_choice) mark(line, Doubt::dropped);
        return;
      }
      if (std::ranges::count(before, line) == 0) {
        if (goes_on) {
          findings_[line].lost_on.push_back(step);
        } else if (!is_plain && next.branches && next_is_head == has_body) {
          mark(line, Doubt::dropped);  // its test may have been decided beforehand
        }
      }
      if (!outline_.is_plain(line)) return;
    }
  }

  Choice choice_on(Steps ways) {
    const uint32_t from = ways.front().from.line;
    const MarkerGraph::View& view = *ways.front().view;
    const FunctionCode& code = view.graph().code();
    Choice choice;
    for (const Step& way : ways) choice.targets.insert(way.to.line);
    for (const Index index :
         view.instructions_beside(ways.front().from_node, MarkerGraph::Direction::forward)) {
      const patch::Trait trait = code.graph().trait_of(index);
      const bool is_branch = trait == patch::Trait::branch;
      choice.has_branch |= is_branch;
      const FunctionCode::Row* row = code.row_of(index);
      if (row == nullptr || row->source != view.source() || row->row->is_statement ||
          !outline_.has(row->row->line))
        continue;
      const uint32_t line = row->row->line;
      choice.has_own_branch |= is_branch && line == from;
      choice.selects |= trait == patch::Trait::selection && line >= from && line < outline_[from].end;
      // The marker comes before the test of the `if` that it is in.
      if (is_branch && !code.rows_at(index).empty() && outline_.encloses(line, from) &&
          !outline_[line].heads_loop && !choice.targets.contains(line))
        mark(from, Doubt::merged);
    }
    return choice;
  }

  // Looks for the branches of an `if` that its code may take without passing their markers.
  void read_choice(Steps ways) {
    const uint32_t head = ways.front().from.line;
    const Choice choice = choice_on(ways);
    if (choice.targets.contains(head) || outline_[head].heads_loop || !outline_.has_body(head)) return;
    const uint32_t next = outline_.after(head);
    // Two nested tests have become one.
    if (!choice.has_branch && choice.targets == std::set{next} && outline_[head].branches &&
        outline_[next].branches && !outline_[next].heads_loop)
      mark(next, Doubt::merged);
    const bool leaves =
        std::ranges::any_of(choice.targets, [&](uint32_t to) { return !outline_.encloses(head, to); });
    for (const uint32_t arm : outline_[head].next) {
      if (arm == 0 || outline_[arm].parent != head || order_.dominator_of(arm) != head) continue;
      uint32_t end = outline_[arm].end;
      while (end != Outline::kEnd && outline_[end].parent == head && order_.dominator_of(end) != head)
        end = outline_[end].end;
      if (std::ranges::any_of(choice.targets, [&](uint32_t to) { return to >= arm && to < end; })) continue;
      if (choice.has_own_branch && leaves && (choice.targets.size() == 1 || order_.branches_of(head) == 2)) {
        mark_block(arm);
      } else if (choice.selects || (leaves && outline_[head].has_code)) {
        mark(arm, Doubt::merged);
      }
    }
  }

  const Outline& outline_;
  const SourceOrder& order_;
  const MarkerSteps& steps_;
  std::map<uint32_t, Finding> findings_;
};

}  // namespace

std::map<uint32_t, Finding> audit_markers(const Outline& outline, const SourceOrder& order,
                                          const MarkerSteps& steps) {
  return MarkerAudit(outline, order, steps).run();
}

}  // namespace weft::sites

#include "sites/marked_runs.h"

#include <algorithm>
#include <deque>

#include "sites/lost_statements.h"
#include "sites/outline.h"

namespace weft::sites {
namespace {

// Beside the positions of statements.
constexpr Position kOutside{0, 0};
constexpr Position kHeader{0, 1};
constexpr Position kUnwinder{0, 2};

class MarkedRuns final : public SourceRuns {
 public:
  MarkedRuns(const SourceFunction& function, std::span<const MarkerGraph* const> holders);

  [[nodiscard]] Runs of_line(uint32_t line) const override;
  [[nodiscard]] Runs of_calls() const override;
  [[nodiscard]] bool may_recurse_by_jump() const override;

 private:
  using Node = MarkerGraph::Node;
  using Direction = MarkerGraph::Direction;

  // From one marker to a next one.
  struct Step {
    const MarkerGraph::View* view = nullptr;
    Node from_node = 0;
    Node to_node = 0;
    Position from;
    Position to;

    [[nodiscard]] bool stays_in_machine_loop() const;
  };
  using Steps = std::vector<Step>;

  void add_steps(const MarkerGraph::View& view);
  [[nodiscard]] static const Steps& at(const std::map<uint32_t, Steps>& steps, uint32_t line);
  [[nodiscard]] Position first_statement() const;
  [[nodiscard]] static bool may_have_lost_copies(const MarkerGraph::View& view);
  static void add_marker(Runs& runs, const MarkerGraph::View& view, Node marker);

  void add_starts(Runs& runs, uint32_t line) const;
  void add_some_ways(Runs& runs, const Step& step, const Passages& ways) const;
  void add_lost_starts(Runs& runs, uint32_t line) const;
  [[nodiscard]] std::set<uint32_t> lines_that_lead_to(uint32_t line) const;
  [[nodiscard]] bool has_choice(const Step& step) const;
  [[nodiscard]] bool is_passed_by(uint32_t line) const;
  [[nodiscard]] bool has_code_without_marker(uint32_t line) const;
  [[nodiscard]] bool has_slipped_out_of_block(uint32_t line) const;
  [[nodiscard]] bool is_merged(uint32_t line) const {
    return is_entered_from_later_line(line) || serves_other_branch(line);
  }
  [[nodiscard]] bool serves_other_branch(uint32_t line) const;
  [[nodiscard]] bool is_entered_from_later_line(uint32_t line) const;

  uint32_t declared_;
  uint32_t opening_ = 0;  // the line of its brace, if a real copy shows it
  bool may_have_lost_copies_ = false;
  std::deque<MarkerGraph::View> views_;
  Outline outline_;
  std::map<uint32_t, Steps> steps_from_;
  std::map<uint32_t, Steps> steps_to_;  // in the order of their markers
};

bool MarkedRuns::Step::stays_in_machine_loop() const {
  const MarkerGraph& graph = view->graph();
  if (!view->is_own(from_node) || !view->is_own(to_node)) return false;
  const Index start = graph.marker(from_node)->instruction;
  const Index end = graph.marker(to_node)->instruction;
  const Loops& loops = graph.code().loops();
  const bool goes_back = start == end ? to_node <= from_node : loops.is_back_edge(start, end);
  return goes_back && loops.innermost(end) != Loops::kNone;
}

MarkedRuns::MarkedRuns(const SourceFunction& function, std::span<const MarkerGraph* const> holders)
    : declared_(function.line) {
  for (const MarkerGraph* graph : holders) {
    const FunctionCode& code = graph->code();
    const MarkerGraph::View& view = views_.emplace_back(*graph, *code.find(function));
    outline_.add_code(view);
    may_have_lost_copies_ |= may_have_lost_copies(view);
    const std::vector<symbols::BlockIndex>& copies = code.sources()[view.source()].copies;
    if (views_.size() == 1 && !copies.empty())
      outline_.add_labels(code.function()->blocks()[copies.front()].die.origin());
  }
  for (const MarkerGraph::View& view : views_) {
    outline_.add_steps(view);
    add_steps(view);
  }
  outline_.find_loops();
}

void MarkedRuns::add_steps(const MarkerGraph::View& view) {
  const auto position_of = [&](Node node) {
    if (!view.is_own(node)) return kOutside;
    return view.graph().marker(node)->is_header ? kHeader : view.graph().marker(node)->position();
  };
  for (const Node node : view.markers()) {
    const Position own = position_of(node);
    if (own == kHeader) opening_ = std::max(opening_, view.graph().marker(node)->row->line);
    const std::vector<Node> earlier = view.stops_beside(node, Direction::backward);
    Steps& arriving = steps_to_[own.line];
    for (const Node from : earlier) arriving.push_back({&view, from, node, position_of(from), own});
    if (earlier.empty()) arriving.push_back({&view, view.graph().exit(), node, kUnwinder, own});
    for (const Node to : view.stops_beside(node, Direction::forward)) {
      steps_from_[own.line].push_back({&view, node, to, own, position_of(to)});
    }
  }
}

const MarkedRuns::Steps& MarkedRuns::at(const std::map<uint32_t, Steps>& steps, uint32_t line) {
  static const Steps kNone;
  const auto found = steps.find(line);
  return found != steps.end() ? found->second : kNone;
}

Position MarkedRuns::first_statement() const {
  const uint32_t line = outline_.after(0);
  return line != Outline::kEnd ? Position{line, outline_[line].column} : Position{Outline::kEnd};
}

// A call that only computes can be worked out beforehand, and then leaves a trace only by chance.
bool MarkedRuns::may_have_lost_copies(const MarkerGraph::View& view) {
  const FunctionCode& code = view.graph().code();
  const auto only_computes = [&](FileRange range) {
    for (Index index = code.graph().index_at(range.begin).value_or(code.graph().size());
         index < code.graph().size() && code.address_of(index) < range.end; index++) {
      const patch::Trait trait = code.graph().trait_of(index);
      if (trait != patch::Trait::none && trait != patch::Trait::branch && trait != patch::Trait::selection)
        return false;
    }
    return true;
  };
  return std::ranges::any_of(code.sources()[view.source()].copies, [&](symbols::BlockIndex copy) {
    if (copy == symbols::kOutermostBlock || code.function()->continues_its_caller(copy)) return false;
    // Inlined into itself, it has been through every transformation of recursion.
    if (code.source_of(code.function()->caller_of(copy)) == view.source() &&
        !is_virtual_destructor(code.function()->blocks()[copy].die))
      return true;
    const std::vector<FileRange> ranges = code.function()->blocks()[copy].die.ranges();
    if (std::ranges::all_of(ranges, only_computes)) return true;
    if (code.function()->entry_of(copy).value_or(symbols::InlinedEntry{}).view) return false;
    return std::ranges::none_of(view.markers(), [&](Node node) {
      const FileAddress address = view.graph().marker(node)->row->address;
      return std::ranges::any_of(
          ranges, [&](FileRange range) { return range.begin <= address && address <= range.end; });
    });
  });
}

void MarkedRuns::add_marker(Runs& runs, const MarkerGraph::View& view, Node marker) {
  const MarkerGraph& graph = view.graph();
  const FunctionCode::Row& row = *graph.marker(marker);
  runs.places.push_back({.code = &graph.code(),
                         .instruction = row.instruction,
                         .row = row.row,
                         .is_fall_through_only = graph.is_before_label(marker)});
  if (graph.code().is_vectorised(row.instruction) && !graph.is_before_label(marker))
    runs.add(Doubt::vectorised);
  if (graph.is_in_removed_loop(marker)) runs.add(Doubt::loop_removed);
}

Runs MarkedRuns::of_calls() const {
  Runs runs{.are_calls = true};
  if (may_have_lost_copies_) runs.add(Doubt::dropped);
  if (may_recurse_by_jump()) runs.add(Doubt::recursion);
  for (const MarkerGraph::View& view : views_) {
    for (const Node node : view.markers()) {
      if (view.graph().marker(node)->is_header) add_marker(runs, view, node);
    }
  }
  // Where the header is lost, the first statement stands for it.
  for (const auto& [line, steps] : steps_to_) {
    for (auto step = steps.begin(); line != 0 && step != steps.end();) {
      const auto is_of_other = [&](const Step& it) {
        return it.view != step->view || it.to_node != step->to_node;
      };
      const auto end = std::find_if(step, steps.end(), is_of_other);
      const auto strays = std::count_if(step, end, [](const Step& it) { return it.from == kOutside; });
      if (strays == end - step && step->to == first_statement()) {
        add_marker(runs, *step->view, step->to_node);
      } else if (strays != 0) {
        runs.add(Doubt::dropped);
      }
      step = end;
    }
  }
  return runs;
}

bool MarkedRuns::may_recurse_by_jump() const {
  const Position first = first_statement();
  return outline_.has(first.line) && !outline_.has_label_in(0, first.line) &&
         !outline_[first.line].heads_loop && !outline_[first.line].returns_to_later_part &&
         std::ranges::any_of(at(steps_to_, first.line), [&](const Step& step) {
           return step.to == first && step.from.line != 0 &&
                  (step.from.line > first.line || step.stays_in_machine_loop());
         });
}

Runs MarkedRuns::of_line(uint32_t line) const {
  if (declared_ != 0 && line <= std::max(declared_, opening_)) return of_calls();
  Runs runs;
  if (!outline_.has(line)) return runs;
  add_starts(runs, line);
  // A loop's head may be left with nothing but the test at the end of each turn.
  if (runs.places.empty() && outline_[line].heads_loop) {
    for (const MarkerGraph::View& view : views_) {
      for (const Node node : view.markers()) {
        if (view.graph().marker(node)->position() == Position{line, outline_[line].column})
          add_marker(runs, view, node);
      }
    }
    runs.add(Doubt::merged);
  }
  add_lost_starts(runs, line);
  if (may_have_lost_copies_ || is_passed_by(line) || has_code_without_marker(line)) runs.add(Doubt::dropped);
  if (has_slipped_out_of_block(line) || is_merged(line)) runs.add(Doubt::merged);
  for (const uint32_t earlier : lines_that_lead_to(line)) {
    if (outline_.is_plain(earlier) && is_merged(earlier)) runs.add(Doubt::merged);
  }
  return runs;
}

// All statements of a macro have one position, so a marker starts the line only if another line comes before.
void MarkedRuns::add_starts(Runs& runs, uint32_t line) const {
  const uint32_t end_of_body = outline_[line].heads_loop ? outline_.after_statement(line) : line + 1;
  const auto starts = [&](const Step& step) {
    // The whole body of a loop that has no condition.
    const bool repeats =
        step.from_node == step.to_node && !outline_[line].branches && outline_.parent_of(line) != 0;
    return repeats || step.from.line < line ||
           (step.from.line >= end_of_body && outline_.starts_line(step.to));
  };
  const Steps& steps = at(steps_to_, line);
  for (auto step = steps.begin(); step != steps.end();) {
    const auto is_of_other = [&](const Step& it) {
      return it.view != step->view || it.to_node != step->to_node;
    };
    const auto end = std::find_if(step, steps.end(), is_of_other);
    Passages starting;
    for (const Step& way : std::span(step, end)) {
      if (starts(way)) starting.emplace(way.from_node, way.to_node);
    }
    if (std::ssize(starting) == end - step) {
      add_marker(runs, *step->view, step->to_node);
    } else if (!starting.empty()) {
      add_some_ways(runs, *step, starting);
    }
    step = end;
  }
}

// Such as the way into a loop, whose turns come back to the same marker.
void MarkedRuns::add_some_ways(Runs& runs, const Step& step, const Passages& ways) const {
  const std::optional<std::vector<Run>> places = places_on(*step.view, ways);
  if (!places || !outline_[step.to.line].heads_loop) runs.add(Doubt::merged);
  if (!places) return add_marker(runs, *step.view, step.to_node);
  for (Run run : *places) {
    run.row = step.view->graph().marker(step.to_node)->row;
    run.copy.reset();
    // Further back, the statement before may not be done.
    const patch::FlowGraph::Node& node = run.code->graph()[run.instruction];
    run.is_inferred = node.instruction.address != run.row->address &&
                      !(node.instruction.is_direct_jump() && node.instruction.target == run.row->address) &&
                      !(node.instruction.is_direct_jump() && node.instruction.end() == run.row->address);
    runs.places.push_back(run);
  }
}

// Those after which nothing but this line can come: plain statements of its block, and a loop before them.
std::set<uint32_t> MarkedRuns::lines_that_lead_to(uint32_t line) const {
  std::set<uint32_t> leading;
  for (uint32_t next = line; true;) {
    uint32_t previous = outline_.before(next);
    while (previous != 0 && outline_[previous].indent > outline_[next].indent)
      previous = outline_.before(previous);
    if (previous == 0 || outline_[previous].indent != outline_[next].indent ||
        outline_.has_label_in(previous, next) || !outline_[previous].next.contains(next)) {
      return leading;
    }
    if (outline_[previous].heads_loop || outline_.is_plain(previous)) leading.insert(previous);
    if (!outline_.is_plain(previous)) return leading;
    next = previous;
  }
}

// Whether the code goes to several lines from the step's marker, by a branch of a function that it calls.
bool MarkedRuns::has_choice(const Step& step) const {
  return std::ranges::any_of(at(steps_from_, step.from.line), [&](const Step& other) {
    return other.view == step.view && other.from_node == step.from_node && other.to.line != step.to.line &&
           other.to.line != step.from.line;
  });
}

void MarkedRuns::add_lost_starts(Runs& runs, uint32_t line) const {
  const std::set<uint32_t> leading = lines_that_lead_to(line);
  std::map<const MarkerGraph::View*, Passages> lost;
  for (const uint32_t earlier : leading) {
    for (const Step& step : at(steps_from_, earlier)) {
      if (step.to.line >= earlier && step.to.line <= line) continue;
      // The choice may be that of `if (inlined()) return`, unless this line is seen to make it.
      const bool is_threaded = step.to.line != 0 &&
                               (outline_[line].branches || outline_[line].has_several_statements) &&
                               outline_[line].next.contains(step.to.line);
      if (outline_[earlier].heads_loop || !has_choice(step) || is_threaded)
        lost[step.view].emplace(step.from_node, step.to_node);
    }
  }
  // A place in a loop that no marker of the line is in means that the outline has misled.
  size_t deepest = 0;
  for (const Run& run : runs.places) deepest = std::max(deepest, run.code->loops().depth_of(run.instruction));
  for (const auto& [view, passages] : lost) {
    const std::optional<std::vector<Run>> places = places_on(*view, passages);
    const auto is_too_deep = [&](const Run& run) {
      return run.code->loops().depth_of(run.instruction) > deepest;
    };
    if (!places || std::ranges::any_of(*places, is_too_deep)) {
      runs.add(Doubt::dropped);
      continue;
    }
    for (const Run& run : *places) {
      runs.places.push_back(run);
      if (run.code->is_vectorised(run.instruction)) runs.add(Doubt::vectorised);
    }
  }

  // The head of a loop that is gone looks like that of `if (done) return`.
  const uint32_t previous = outline_.before(line);
  if (previous == 0 || leading.contains(previous) || outline_[previous].indent < outline_[line].indent)
    return;
  const uint32_t parent = outline_.parent_of(previous);
  const bool may_be_while = outline_[previous].indent > outline_[line].indent && parent != 0 &&
                            !outline_[parent].branches && !outline_[parent].has_several_statements;
  for (const Step& way_out : at(steps_from_, previous)) {
    const bool may_be_for =
        outline_[previous].indent == outline_[line].indent && !outline_.starts_line(way_out.from);
    if (!(may_be_for || may_be_while) || (way_out.to.line >= previous && way_out.to.line <= line)) continue;
    const auto leads_here = [&](const Step& step) {
      return step.from == way_out.from && step.to.line == line;
    };
    if (std::ranges::any_of(at(steps_from_, previous), leads_here)) runs.add(Doubt::dropped);
  }
}

// Whether what follows the line in its block is reached from before it, without it.
bool MarkedRuns::is_passed_by(uint32_t line) const {
  const std::set<uint32_t> leading = lines_that_lead_to(line);
  const uint32_t end = outline_.after_block(line);
  // Only a choice is decided beforehand, and from its head a `switch` leads to any plain statement.
  const auto passes = [&](const Step& step) {
    if (step.from == kUnwinder || step.from.line >= line || leading.contains(step.from.line)) return false;
    return step.from == kOutside || !outline_.is_plain(line);
  };
  return std::ranges::any_of(outline_[line].next, [&](uint32_t next) {
    return next > line && next < end && std::ranges::any_of(at(steps_to_, next), passes);
  });
}

// Of the code that is never run ahead of its line.
bool MarkedRuns::has_code_without_marker(uint32_t line) const {
  for (const MarkerGraph::View& view : views_) {
    const FunctionCode& code = view.graph().code();
    const auto is_earlier = [&](Node stop) {
      return !view.is_own(stop) || view.graph().marker(stop)->row->line < line;
    };
    const auto is_other = [&](Node stop) {
      return !view.is_own(stop) || view.graph().marker(stop)->row->line != line;
    };
    for (const FunctionCode::Row& row : code.rows()) {
      if (row.row->line != line || row.source != view.source() || &row != code.row_of(row.instruction))
        continue;
      const patch::Trait trait = code.graph().trait_of(row.instruction);
      if (trait != patch::Trait::call && trait != patch::Trait::store && trait != patch::Trait::branch)
        continue;
      const std::vector<Node> before = view.stops_beside(row.instruction, Direction::backward);
      if (!std::ranges::all_of(before, is_earlier) || before.empty()) continue;
      // Within its basic block, it may have been scheduled ahead.
      Index last = row.instruction;
      bool is_marked = false;
      while (last + 1 < code.graph().size() && code.graph().continues_block(last + 1)) {
        is_marked |= std::ranges::any_of(code.rows_at(++last), [&](const FunctionCode::Row& it) {
          return it.row->is_statement && it.row->line == line;
        });
      }
      if (!is_marked && std::ranges::any_of(view.stops_beside(last, Direction::forward), is_other))
        return true;
    }
  }
  return false;
}

// GCC may move the marker of a block's last statement, if that has no code, to where other paths pass too.
bool MarkedRuns::has_slipped_out_of_block(uint32_t line) const {
  const uint32_t previous = outline_.before(line);
  const uint32_t parent = outline_.parent_of(line);
  if (!lines_that_lead_to(line).contains(previous) || parent == 0 ||
      outline_.after_block(line) != outline_.after(line))
    return false;
  return std::ranges::any_of(at(steps_to_, line), [&](const Step& step) { return step.from.line == parent; });
}

// Whether it starts the body of one `if`, and is also entered from an earlier one whose own body is gone.
bool MarkedRuns::serves_other_branch(uint32_t line) const {
  const uint32_t parent = outline_.parent_of(line);
  if (parent == 0 || parent != outline_.before(line) || outline_[parent].heads_loop) return false;
  return std::ranges::any_of(at(steps_to_, line), [&](const Step& step) {
    const uint32_t other = step.from.line;
    return other != 0 && other < parent && outline_[other].branches &&
           !outline_[other].has_several_statements &&
           outline_.after_statement(other) == outline_.after(other) && outline_.after(other) > other + 1;
  });
}

// As it is if the compiler has merged it with an equal statement further down.
bool MarkedRuns::is_entered_from_later_line(uint32_t line) const {
  const uint32_t end = outline_.after_statement(line);
  if (outline_.has_label_in(outline_.before(line), line) || outline_[line].heads_loop) return false;
  // The first statement of a body is, if the loop's head has lost its markers.
  const bool starts_block = outline_.parent_of(line) == outline_.before(line) && end != Outline::kEnd &&
                            outline_[end].indent == outline_[line].indent;
  return std::ranges::any_of(at(steps_to_, line), [&](const Step& step) {
    const Index loop =
        step.view->graph().code().loops().innermost(step.view->graph().marker(step.to_node)->instruction);
    return step.from.line >= end && outline_.starts_line(step.to) && (loop == Loops::kNone || !starts_block);
  });
}

}  // namespace

std::unique_ptr<SourceRuns> marked_runs(const SourceFunction& function,
                                        std::span<const MarkerGraph* const> holders) {
  return std::make_unique<MarkedRuns>(function, holders);
}

}  // namespace weft::sites

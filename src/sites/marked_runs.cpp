#include "sites/marked_runs.h"

#include <algorithm>
#include <ranges>

#include "sites/lost_statements.h"
#include "sites/marker_audit.h"

namespace weft::sites {
namespace {

std::vector<MarkerGraph::View> views_of(const SourceFunction& function,
                                        std::span<const MarkerGraph* const> holders) {
  std::vector<MarkerGraph::View> views;
  for (const MarkerGraph* graph : holders) views.emplace_back(*graph, *graph->code().find(function));
  return views;
}

symbols::Die declaration_in(const MarkerGraph::View& view) {
  const FunctionCode& code = view.graph().code();
  const std::vector<symbols::BlockIndex>& copies = code.sources()[view.source()].copies;
  return copies.empty() ? symbols::Die() : code.function()->blocks()[copies.front()].die.origin();
}

// A call that only computes can be worked out beforehand, and then leaves a trace only by chance.
bool may_have_lost_copies(const MarkerGraph::View& view) {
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
    return std::ranges::none_of(view.markers(), [&](MarkerGraph::Node node) {
      const FileAddress address = view.graph().marker(node)->row->address;
      return std::ranges::any_of(
          ranges, [&](FileRange range) { return range.begin <= address && address <= range.end; });
    });
  });
}

void add_marker(Runs& runs, const Step& arrival) {
  const MarkerGraph& graph = arrival.view->graph();
  const FunctionCode::Row& row = *graph.marker(arrival.to_node);
  const bool is_before_label = graph.is_before_label(arrival.to_node);
  runs.places.push_back({.code = &graph.code(),
                         .instruction = row.instruction,
                         .row = row.row,
                         .is_fall_through_only = is_before_label});
  if (graph.code().is_vectorised(row.instruction) && !is_before_label) runs.add(Doubt::vectorised);
  if (graph.is_in_removed_loop(arrival.to_node)) runs.add(Doubt::loop_removed);
}

// Such as the way into a loop, whose turns come back to the same marker.
void add_some_ways(Runs& runs, const Step& arrival, const Passages& ways) {
  const std::optional<std::vector<Run>> places = places_on(*arrival.view, ways);
  if (!places) {
    runs.add(Doubt::merged);
    return add_marker(runs, arrival);
  }
  for (Run run : *places) {
    run.row = arrival.view->graph().marker(arrival.to_node)->row;
    run.copy.reset();
    // Further back, the statement before may not be done.
    const patch::Instruction& instruction = run.code->graph()[run.instruction].instruction;
    const bool leads_to_marker =
        instruction.target == run.row->address || instruction.end() == run.row->address;
    run.is_inferred =
        instruction.address != run.row->address && !(instruction.is_direct_jump() && leads_to_marker);
    runs.places.push_back(run);
  }
}

class MarkedRuns final : public SourceRuns {
 public:
  MarkedRuns(const SourceFunction& function, std::span<const MarkerGraph* const> holders);

  [[nodiscard]] Runs of_line(uint32_t line) const override;
  [[nodiscard]] Runs of_calls() const override;
  [[nodiscard]] bool may_recurse_by_jump() const override;

 private:
  [[nodiscard]] Position first_statement() const;
  [[nodiscard]] bool starts_line(const Step& step) const;
  void add_starts(Runs& runs, uint32_t line, Steps strays) const;
  static void add_lost_starts(Runs& runs, Steps steps);

  std::vector<MarkerGraph::View> views_;
  Outline outline_;
  SourceOrder order_;
  MarkerSteps steps_;
  uint32_t opening_;  // the line of its declaration, or of its brace if a real copy shows that
  bool may_have_lost_copies_;
  symbols::Lazy<std::map<uint32_t, Finding>> findings_;
};

MarkedRuns::MarkedRuns(const SourceFunction& function, std::span<const MarkerGraph* const> holders)
    : views_(views_of(function, holders)),
      outline_(views_),
      order_(outline_, declaration_in(views_.front())),
      steps_(views_),
      opening_(function.line),
      may_have_lost_copies_(std::ranges::any_of(views_, may_have_lost_copies)) {
  for (const Step& step : steps_.to(0) | std::views::join) {
    if (opening_ != 0) opening_ = std::max(opening_, step.view->graph().marker(step.to_node)->row->line);
  }
}

Position MarkedRuns::first_statement() const {
  const uint32_t line = outline_.after(0);
  return line != Outline::kEnd ? Position{line, outline_[line].column} : Position{Outline::kEnd};
}

Runs MarkedRuns::of_calls() const {
  Runs runs{.are_calls = true};
  if (may_have_lost_copies_) runs.add(Doubt::dropped);
  if (may_recurse_by_jump()) runs.add(Doubt::recursion);
  for (const std::vector<Step>& ways : steps_.to(0)) add_marker(runs, ways.front());
  // Where the header is lost, the first statement stands for it.
  for (const auto& [number, line] : outline_.lines()) {
    for (const std::vector<Step>& ways : steps_.to(number)) {
      const auto strays = std::ranges::count(ways, Step::kOutside, &Step::from);
      if (strays == std::ssize(ways) && ways.front().to == first_statement()) {
        add_marker(runs, ways.front());
      } else if (strays != 0) {
        runs.add(Doubt::dropped);
      }
    }
  }
  return runs;
}

bool MarkedRuns::may_recurse_by_jump() const {
  const Position first = first_statement();
  return outline_.has(first.line) && !order_.has_label(first.line) && !outline_[first.line].heads_loop &&
         !outline_[first.line].returns_to_later_part &&
         std::ranges::any_of(steps_.to(first.line) | std::views::join, [&](const Step& step) {
           return step.to == first && step.from.line != 0 &&
                  (step.from.line > first.line || step.stays_in_machine_loop());
         });
}

Runs MarkedRuns::of_line(uint32_t line) const {
  if (line <= opening_) return of_calls();
  Runs runs;
  if (!outline_.has(line)) return runs;
  const Finding& finding = findings_.get([&] { return audit_markers(outline_, order_, steps_); }).at(line);
  add_starts(runs, line, finding.strayed_on);
  add_lost_starts(runs, finding.lost_on);
  if (finding.doubt) runs.add(*finding.doubt);
  // A loop's head may be left with nothing but the test at the end of each turn.
  if (runs.places.empty() && outline_[line].heads_loop) {
    for (const std::vector<Step>& ways : steps_.to(line)) {
      if (outline_.starts_line(ways.front().to)) add_marker(runs, ways.front());
    }
    runs.add(Doubt::merged);
  }
  if (may_have_lost_copies_) runs.add(Doubt::dropped);
  return runs;
}

// All statements of a macro have one position, so a marker starts the line only if another line comes before.
bool MarkedRuns::starts_line(const Step& step) const {
  const uint32_t number = step.to.line;
  const Outline::Line& line = outline_[number];
  // The whole body of a loop that has no condition.
  const bool repeats = step.from_node == step.to_node && !line.branches && line.parent != 0;
  const uint32_t end_of_body = line.heads_loop ? line.end : number + 1;
  return repeats || step.from.line < number ||
         (step.from.line >= end_of_body && outline_.starts_line(step.to));
}

void MarkedRuns::add_starts(Runs& runs, uint32_t line, Steps strays) const {
  for (const std::vector<Step>& ways : steps_.to(line)) {
    Passages starting;
    for (const Step& way : ways) {
      if (starts_line(way) && std::ranges::count(strays, way) == 0)
        starting.emplace(way.from_node, way.to_node);
    }
    if (starting.size() == ways.size()) {
      add_marker(runs, ways.front());
    } else if (!starting.empty()) {
      add_some_ways(runs, ways.front(), starting);
      // The first statement of a loop's body, whose turns cannot be told from those of the loop's head.
      const uint32_t parent = outline_[line].parent;
      if (!outline_[line].heads_loop && parent != 0 && parent == outline_.before(line) &&
          outline_[parent].heads_loop)
        runs.add(Doubt::merged);
    }
  }
}

void MarkedRuns::add_lost_starts(Runs& runs, Steps steps) {
  std::map<const MarkerGraph::View*, Passages> lost;
  for (const Step& step : steps) lost[step.view].emplace(step.from_node, step.to_node);
  for (const auto& [view, passages] : lost) {
    const std::optional<std::vector<Run>> places = places_on(*view, passages);
    if (!places) {
      runs.add(Doubt::dropped);
      continue;
    }
    for (const Run& run : *places) {
      runs.places.push_back(run);
      if (run.code->is_vectorised(run.instruction)) runs.add(Doubt::vectorised);
    }
  }
}

}  // namespace

std::unique_ptr<SourceRuns> marked_runs(const SourceFunction& function,
                                        std::span<const MarkerGraph* const> holders) {
  return std::make_unique<MarkedRuns>(function, holders);
}

}  // namespace weft::sites

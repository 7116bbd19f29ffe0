// Follows the code from each place where a function is known to begin. A walk is kept only if it returns with
// the stack as it found it, and if all paths agree where they meet: a cut stack is better than a wrong one.
#include "symbols/inferred_frames.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "symbols/frame_shape.h"
#include "symbols/function_names.h"
#include "symbols/stack_rules.h"

namespace weft::symbols {
namespace {

class FrameInference {
 public:
  FrameInference(const Module& module, std::span<const FileRange> ranges)
      : module_(module), ranges_(ranges) {}

  InferredFrames run() {
    find_functions();
    if (has(module_.entry_point())) walk(module_.entry_point(), {.is_outermost = true});
    for (const FileAddress function : functions_) {
      if (!visits_.contains(function)) walk(function, {});
    }
    for (const FileRange range : ranges_) walk_the_rest(range);
    return {rows(), {functions_.begin(), functions_.end()}};
  }

 private:
  using Flow = FrameStep::Flow;

  struct Visit {
    FrameShape shape;
    uint8_t length = 0;
    Flow flow = Flow::onwards;
  };
  using Visits = std::map<FileAddress, Visit>;

  [[nodiscard]] bool has(FileAddress address) const {
    const auto after = std::ranges::upper_bound(ranges_, address, {}, &FileRange::begin);
    return after != ranges_.begin() && std::prev(after)->contains(address);
  }

  [[nodiscard]] std::optional<FrameStep> step_at(FileAddress address, const FrameShape& shape = {}) const {
    return step_over(module_.bytes_at(address), address, shape);
  }

  void find_functions() {
    for (const CodeUnit& unit : module_.code_units()) {
      if (has(unit.range.begin) && role_of(unit.name) != SymbolRole::cold_part)
        functions_.insert(unit.range.begin);
    }
    for (const FileRange range : ranges_) {
      for (FileAddress address = range.begin; address < range.end;) {
        const std::optional<FrameStep> step = step_at(address);
        if (step && step->flow == Flow::call && step->target && has(*step->target))
          functions_.insert(*step->target);
        address = address + (step ? step->length : 1U);
      }
    }
  }

  // A call that never returns has padding or another path's code behind it.
  [[nodiscard]] bool may_be_last(FileAddress after_call, const Visits& fresh) const {
    const std::optional<FrameStep> next = step_at(after_call);
    return !next || next->flow == Flow::padding || fresh.contains(after_call) || visits_.contains(after_call);
  }

  // A walk is confirmed by a return, or by meeting an earlier one.
  bool walk(FileAddress start, const FrameShape& first_shape, bool must_be_confirmed = false) {
    Visits fresh;
    bool is_confirmed = !must_be_confirmed;
    // What follows a call waits at the front, since a jump to it says more.
    struct Path {
      FileAddress address;
      FrameShape shape;
      bool follows_call = false;
    };
    std::deque<Path> paths = {{start, first_shape}};
    while (!paths.empty()) {
      const auto [address, shape, follows_call] = paths.back();
      paths.pop_back();
      if (!has(address) || (address != start && functions_.contains(address))) continue;
      if (follows_call && may_be_last(address, fresh)) continue;
      const Visits& known = fresh.contains(address) ? fresh : visits_;
      if (const auto seen = known.find(address); seen != known.end()) {
        if (!seen->second.shape.agrees_with(shape)) return false;
        is_confirmed |= &known == &visits_;
        continue;
      }
      const std::optional<FrameStep> step = step_at(address, shape);
      if (!step || (step->flow == Flow::ret && !shape.may_return())) return false;
      is_confirmed |= step->flow == Flow::ret;
      fresh[address] = {shape, step->length, step->flow};
      const FileAddress next = address + step->length;
      if (step->flow == Flow::branch || step->flow == Flow::jump)
        paths.push_back({step->target.value_or(next), shape});
      if (step->flow == Flow::call) paths.push_front({next, shape, true});
      if (step->flow == Flow::onwards || step->flow == Flow::padding || step->flow == Flow::branch)
        paths.push_back({next, step->after});
    }
    if (is_confirmed) visits_.merge(fresh);
    return is_confirmed;
  }

  // What no direct jump reaches follows a call, is a case of a jump table, or is a function that only a
  // pointer leads to.
  void walk_the_rest(FileRange range) {
    std::optional<FrameShape> after_call;
    std::optional<FrameShape> at_table;
    bool has_failed = false;  // then nothing is known until the next function
    for (FileAddress address = range.begin; address < range.end;) {
      if (functions_.contains(address)) {
        after_call = at_table = std::nullopt;
        has_failed = !visits_.contains(address);
      }
      if (const auto seen = visits_.find(address); seen != visits_.end()) {
        const Visit& visit = seen->second;
        after_call = visit.flow == Flow::call ? std::optional(visit.shape) : std::nullopt;
        if (visit.flow == Flow::indirect_jump && visit.shape.depth != 8) at_table = visit.shape;
        address = address + visit.length;
        continue;
      }
      const std::optional<FrameStep> step = step_at(address);
      if (step && step->flow == Flow::padding && after_call)
        visits_[address] = {*after_call, step->length, step->flow};
      if (step && step->flow != Flow::padding && !has_failed) {
        if (walk_from_gap(address, after_call, at_table)) continue;
        has_failed = true;
      }
      address = address + (step ? step->length : 1U);
    }
  }

  bool walk_from_gap(FileAddress start, const std::optional<FrameShape>& after_call,
                     const std::optional<FrameShape>& at_table) {
    constexpr uint64_t kFunctionAlignment = 16;
    const CodeUnit* unit = module_.code_unit_at(start);
    if (unit != nullptr && role_of(unit->name) == SymbolRole::cold_part) return false;
    const bool may_be_function = unit == nullptr && start.value % kFunctionAlignment == 0;
    if (after_call && walk(start, *after_call, may_be_function)) return true;
    if (at_table && walk(start, *at_table, may_be_function)) return true;
    if (!walk(start, {}, !may_be_function)) return false;
    if (may_be_function) functions_.insert(start);
    return true;
  }

  [[nodiscard]] std::vector<UnwindRow> rows() const {
    std::vector<UnwindRow> rows;
    for (const auto& [address, visit] : visits_) {
      // A jump into the middle of an instruction, as past a `lock`, is covered already.
      if (!rows.empty() && address < rows.back().address) continue;
      add_unwind_row(rows, visit.shape.row_at(address));
      add_unwind_row(rows, {address + visit.length});
    }
    return rows;
  }

  const Module& module_;
  std::span<const FileRange> ranges_;
  std::set<FileAddress> functions_;
  Visits visits_;
};

}  // namespace

InferredFrames infer_frames(const Module& module, std::span<const FileRange> ranges) {
  return FrameInference(module, ranges).run();
}

}  // namespace weft::symbols

#include "sites/unmarked_runs.h"

#include <algorithm>
#include <set>

namespace weft::sites {
namespace {

using patch::Trait;
using symbols::BlockIndex;
using symbols::kOutermostBlock;

// An instruction, as one copy of a function sees it: what it calls inline is at the position of that call.
struct Use {
  Index instruction = 0;
  Position position;
  const symbols::LineRow* row = nullptr;
  BlockIndex innermost = kOutermostBlock;
};
using Uses = std::vector<Use>;

struct Copy {
  const FunctionCode* code = nullptr;
  BlockIndex block = kOutermostBlock;
  Uses uses;  // by instruction
};

// The optimiser runs none of these where the source does not.
bool is_anchor(Trait trait) {
  return trait == Trait::call || trait == Trait::branch || trait == Trait::store;
}

// Finds the runs of some of a copy's code.
class RunFinder {
 public:
  RunFinder(const Copy& copy, Uses uses, Runs& runs)
      : copy_(copy),
        code_(*copy.code),
        graph_(code_.graph()),
        loops_(code_.loops()),
        uses_(std::move(uses)),
        runs_(runs) {
    // Clean-ups on the way out are no further run.
    const auto is_exceptional = [&](const Use& use) { return loops_.is_exceptional(use.instruction); };
    if (!std::ranges::all_of(uses_, is_exceptional)) std::erase_if(uses_, is_exceptional);
  }

  void run() {
    if (uses_.empty()) return;
    const Uses starts = find_starts();
    for (const Use& start : starts) {
      runs_.places.push_back({.code = &code_,
                              .instruction = start.instruction,
                              .row = start.row,
                              .copy = copy_.block,
                              .is_fall_through_only = heads_own_loop(start)});
    }
    if (code_.dialect() != FunctionCode::Dialect::unoptimised) return judge(starts);
    if (std::ranges::any_of(starts, [&](const Use& start) { return starts_with_each_turn(start); }))
      runs_.add(Doubt::merged);
  }

 private:
  // Within one turn of each loop.
  Uses find_starts() {
    enum : uint8_t { kBefore = 1, kAfter = 2 };
    Uses ordered = uses_;
    std::ranges::sort(ordered, {}, [&](const Use& use) { return loops_.rank(use.instruction); });
    const Index first = loops_.rank(ordered.front().instruction);
    std::vector<uint8_t> states(loops_.rank(ordered.back().instruction) + 1 - first);
    Uses starts;
    auto next = ordered.begin();
    for (Index place = 0; place < states.size(); place++) {
      const Index index = loops_.order()[first + place];
      uint8_t state = 0;
      for (const Index from : graph_[index].predecessors) {
        if (loops_.is_back_edge(from, index) || loops_.is_exceptional(from) != loops_.is_exceptional(index))
          continue;
        state |= loops_.rank(from) < first ? uint8_t{kBefore} : states[loops_.rank(from) - first];
      }
      states[place] = state != 0 ? state : uint8_t{kBefore};
      if (index != next->instruction) continue;
      if (states[place] != kAfter) starts.push_back(*next);
      if (states[place] == (kBefore | kAfter)) runs_.add(Doubt::merged);
      states[place] = kAfter;
      ++next;
    }
    return starts;
  }

  [[nodiscard]] const Use* use_at(Index index) const {
    const auto use = std::ranges::lower_bound(uses_, index, {}, &Use::instruction);
    return use != uses_.end() && use->instruction == index ? &*use : nullptr;
  }

  // A loop may start with its condition. Its turns then end with its step, or with a jump at its keyword.
  [[nodiscard]] bool heads_own_loop(const Use& test) const {
    const std::vector<Index>& ways = graph_[test.instruction].predecessors;
    const auto can_be_told = [&](Index from) {
      return graph_.falls_into(from, test.instruction) ||
             (loops_.is_back_edge(from, test.instruction) && graph_[from].instruction.is_direct_jump());
    };
    const auto ends_turn = [&](Index latch) {
      const Use* jump = use_at(latch);
      return loops_.is_back_edge(latch, test.instruction) && jump != nullptr &&
             jump->position < test.position;
    };
    return is_one_line_ && code_.dialect() == FunctionCode::Dialect::unoptimised &&
           std::ranges::any_of(ways, ends_turn) && std::ranges::all_of(ways, can_be_told);
  }

  // As the head of a loop does if none of its code comes before the loop.
  [[nodiscard]] bool starts_with_each_turn(const Use& start) const {
    const Index loop = loops_.innermost(start.instruction);
    if (loop == Loops::kNone || !is_one_line_ || heads_own_loop(start)) return false;
    const auto first = std::ranges::lower_bound(copy_.uses, loop, {}, &Use::instruction);
    return first != copy_.uses.end() && std::ranges::any_of(graph_[loop].predecessors, [&](Index latch) {
             const Use* jump = use_at(latch);
             return loops_.is_back_edge(latch, loop) && jump != nullptr && jump->position < first->position;
           });
  }

  // An optimiser moves a loop's first test out of it, and its last clause into it. So this is a branch that
  // leaves or repeats a loop, from the loop's first line or after the code of later lines.
  [[nodiscard]] bool is_head_of_loop(const Use& use) const {
    const Index loop = loops_.innermost(use.instruction);
    const auto leaves_or_repeats = [&](Index next) { return next == loop || !loops_.holds(loop, next); };
    if (loop == Loops::kNone || std::ranges::none_of(graph_[use.instruction].successors, leaves_or_repeats))
      return false;
    bool has_earlier_line = false;
    for (const Use& other : copy_.uses) {
      if (other.position.line == 0 || !loops_.holds(loop, other.instruction)) continue;
      has_earlier_line |= other.position.line < use.position.line;
      if (other.position.line > use.position.line && is_anchor(graph_.trait_of(other.instruction)) &&
          loops_.rank(other.instruction) < loops_.rank(use.instruction))
        return true;
    }
    return !has_earlier_line;
  }

  void judge(const Uses& starts) {
    std::map<std::tuple<BlockIndex, uint32_t, uint32_t, Trait>, Index> anchors;
    for (const Use& use : uses_) {
      const Trait trait = graph_.trait_of(use.instruction);
      if (code_.is_vectorised(use.instruction) || trait == Trait::vector_store) runs_.add(Doubt::vectorised);
      if (trait == Trait::bulk_call) runs_.add(Doubt::loop_removed);
      if (is_one_line_ && loops_.innermost(use.instruction) != loops_.innermost(starts.front().instruction))
        runs_.add(Doubt::copied);
      if (trait == Trait::branch && is_head_of_loop(use)) runs_.add(Doubt::copied);
      if (!is_anchor(trait) || use.row == nullptr) continue;
      const auto [twin, is_new] =
          anchors.try_emplace({use.innermost, use.row->line, use.row->column, trait}, use.instruction);
      // A call that starts a run of its own is counted there.
      if (!is_new &&
          !(trait == Trait::call && start_of(starts, twin->second) != start_of(starts, use.instruction) &&
            start_of(starts, twin->second) != nullptr && start_of(starts, use.instruction) != nullptr)) {
        runs_.add(Doubt::copied);
      }
    }
    for (const Use& start : starts) {
      if (!is_held_in_place(start, starts.size() > 1)) runs_.add(Doubt::moved);
    }
  }

  [[nodiscard]] std::pair<Index, Index> basic_block_of(Index index) const {
    Index begin = index;
    while (graph_.continues_block(begin)) begin--;
    while (++index < graph_.size() && graph_.continues_block(index)) {
    }
    return {begin, index};
  }

  // The one in the instruction's basic block.
  [[nodiscard]] const Use* start_of(const Uses& starts, Index index) const {
    const auto [begin, end] = basic_block_of(index);
    const auto found = std::ranges::find_if(starts, [begin = begin, end = end](const Use& start) {
      return start.instruction >= begin && start.instruction < end;
    });
    return found != starts.end() ? &*found : nullptr;
  }

  [[nodiscard]] bool is_held_in_place(const Use& start, bool needs_call) const {
    const auto [begin, end] = basic_block_of(start.instruction);
    const auto in_block = [begin = begin, end = end](const Uses& uses) {
      return std::span(std::ranges::lower_bound(uses, begin, {}, &Use::instruction),
                       std::ranges::lower_bound(uses, end, {}, &Use::instruction));
    };
    std::set<Trait> own;
    for (const Use& use : in_block(uses_)) own.insert(graph_.trait_of(use.instruction));
    if (own.contains(Trait::call) || (!needs_call && own.contains(Trait::branch))) return true;
    // Of the stores of an unrolled loop, only the last may be left.
    std::set<std::pair<Position, Trait>> seen;
    for (const Use& use : in_block(copy_.uses)) {
      const Trait trait = graph_.trait_of(use.instruction);
      // A store that has lost its column was merged from several.
      if (trait == Trait::store && use.position.column == 0 && use.position.line != 0 &&
          use.position.line <= start.position.line)
        return false;
      if (is_anchor(trait) && use.innermost == copy_.block && !seen.emplace(use.position, trait).second)
        return false;
    }
    if (!needs_call && own.contains(Trait::store)) return true;
    if (needs_call || !is_one_line_) return false;
    // Code is sunk into later lines and hoisted into earlier ones, so code between the two has stayed.
    bool follows_earlier_line = begin == graph_.entry() && copy_.block == kOutermostBlock;
    bool precedes_anchor = false;
    for (const Use& use : in_block(copy_.uses)) {
      const Trait trait = graph_.trait_of(use.instruction);
      if (trait == Trait::selection && use.position.line < start.position.line && use.position.line != 0)
        return false;
      follows_earlier_line |= use.position.line != 0 && use.position.line < start.position.line;
      precedes_anchor |=
          use.position.line >= start.position.line && (is_anchor(trait) || trait == Trait::leave);
    }
    return follows_earlier_line && precedes_anchor;
  }

  const Copy& copy_;
  const FunctionCode& code_;
  const patch::FlowGraph& graph_;
  const Loops& loops_;
  Uses uses_;
  Runs& runs_;
  bool is_one_line_ = std::ranges::all_of(
      uses_, [&](const Use& use) { return use.position.line == uses_.front().position.line; });
};

class UnmarkedRuns final : public SourceRuns {
 public:
  UnmarkedRuns(const SourceFunction& function, std::span<const FunctionCode* const> holders)
      : function_(function) {
    for (const FunctionCode* code : holders) add_copies(*code, *code->find(function));
  }

  [[nodiscard]] Runs of_line(uint32_t line) const override {
    const bool has_calls =
        std::ranges::any_of(copies_, [](const Copy& copy) { return copy.code->function() != nullptr; });
    if (line == function_.line && has_calls) return of_calls();
    Runs runs;
    for (const Copy& copy : copies_) {
      Uses uses;
      std::ranges::copy_if(copy.uses, std::back_inserter(uses),
                           [&](const Use& use) { return use.position.line == line; });
      if (uses.empty() && copy.code->dialect() != FunctionCode::Dialect::unoptimised && !is_part(copy))
        runs.add(Doubt::dropped);
      RunFinder(copy, std::move(uses), runs).run();
    }
    return runs;
  }

  [[nodiscard]] Runs of_calls() const override {
    Runs runs{.are_calls = true};
    if (may_recurse_by_jump()) runs.add(Doubt::recursion);
    for (const Copy& copy : copies_) {
      if (copy.block != kOutermostBlock) {
        RunFinder(copy, copy.uses, runs).run();
      } else if (const std::optional<Index> entry = copy.code->graph().entry()) {
        const bool is_loop = !copy.code->graph()[*entry].predecessors.empty();
        runs.places.push_back({.code = copy.code,
                               .instruction = *entry,
                               .copy = kOutermostBlock,
                               .is_fall_through_only = is_loop});
      }
    }
    return runs;
  }

  // It cannot be told from a loop that the function starts with, unless that declares a variable.
  [[nodiscard]] bool may_recurse_by_jump() const override {
    return std::ranges::any_of(copies_, [&](const Copy& copy) {
      const FunctionCode& code = *copy.code;
      if (code.dialect() == FunctionCode::Dialect::unoptimised || code.function() == nullptr) return false;
      const Use* first = nullptr;
      for (const Use& use : copy.uses) {
        const bool is_statement = use.position.line >= function_.line && use.position.column != 0;
        if (is_statement && (first == nullptr || use.position.line < first->position.line)) first = &use;
      }
      return first != nullptr && std::ranges::any_of(copy.uses, [&](const Use& use) {
               const Index loop = code.loops().innermost(use.instruction);
               return use.position.line == first->position.line && use.innermost == copy.block &&
                      loop != Loops::kNone &&
                      (copy.block == kOutermostBlock ||
                       !code.loops().holds(loop, copy.uses.front().instruction)) &&
                      code.function()->innermost_block_at(code.address_of(use.instruction)) == copy.block;
             });
    });
  }

 private:
  // Of a coroutine, each part has some of the lines.
  [[nodiscard]] static bool is_part(const Copy& copy) {
    return copy.code->is_part() && copy.block == kOutermostBlock;
  }

  void add_copies(const FunctionCode& code, FunctionCode::SourceId source) {
    std::map<BlockIndex, Uses> uses;
    for (const BlockIndex copy : code.sources()[source].copies) uses[copy];
    // GCC leaves an instruction without a line to the row before it, also in another basic block.
    const bool needs_own_row = code.unit().is_from_gcc();
    bool has_own_row = false;
    for (Index index = 0; index < code.graph().size(); index++) {
      has_own_row = !code.rows_at(index).empty() || (has_own_row && code.graph().continues_block(index));
      const FunctionCode::Row* row = code.row_of(index);
      const bool is_padding = code.graph()[index].instruction.is_filler() && code.rows_at(index).empty();
      if (row == nullptr || is_padding || (needs_own_row && !has_own_row)) continue;
      BlockIndex copy = code.copy_at(index);
      Use use{index, row->position(), row->row, copy};
      // Lines of an included file, or of assembly.
      if (row->source == source && code.sources()[source].copies.empty()) uses[copy].push_back(use);
      if (code.function() == nullptr) continue;
      if (code.unit().lines().path(row->row->file) != function_.path) use.position = {};
      for (; true; copy = code.function()->caller_of(copy)) {
        if (code.source_of(copy) == source) uses[copy].push_back(use);
        if (copy == kOutermostBlock) break;
        use.position = call_position(code, code.function()->blocks()[copy].die);
      }
    }
    for (auto& [copy, own] : uses) copies_.push_back({&code, copy, std::move(own)});
  }

  [[nodiscard]] Position call_position(const FunctionCode& code, const symbols::Die& copy) const {
    if (code.unit().lines().path(copy.number(DW_AT_call_file).value_or(UINT64_MAX)) != function_.path)
      return {};
    return {static_cast<uint32_t>(copy.number(DW_AT_call_line).value_or(0)),
            static_cast<uint32_t>(copy.number(DW_AT_call_column).value_or(0))};
  }

  SourceFunction function_;
  std::vector<Copy> copies_;
};

}  // namespace

std::unique_ptr<SourceRuns> unmarked_runs(const SourceFunction& function,
                                          std::span<const FunctionCode* const> holders) {
  return std::make_unique<UnmarkedRuns>(function, holders);
}

}  // namespace weft::sites

// The places in the code that stand for a line's runs, or for a function's calls.
#pragma once

#include <optional>
#include <vector>

#include "sites/function_code.h"

namespace weft::sites {

// Why the hits may not be the source's. Of several, the first is told.
enum class Doubt : uint8_t { vectorised, loop_removed, recursion, copied, merged, dropped, moved };

struct Run {
  const FunctionCode* code = nullptr;
  Index instruction = 0;
  const symbols::LineRow* row = nullptr;    // that it starts with, if there is one
  std::optional<symbols::BlockIndex> copy;  // if the row is not the one to tell
  bool is_fall_through_only = false;        // the jumps to the instruction are no runs
  std::optional<uint8_t> condition_code;    // only if the instruction, a conditional jump, finds this
  bool is_inferred = false;                 // the compiler left no trace of the line on this path
};

struct Runs {
  std::vector<Run> places;
  std::optional<Doubt> doubt;
  bool are_calls = false;

  void add(Doubt another) { doubt = std::min(doubt.value_or(another), another); }
};

// One function of the source, in all the real functions that hold a copy of it.
class SourceRuns {
 public:
  virtual ~SourceRuns() = default;

  // A line runs when its first statement starts, so a loop's head runs once however often the loop turns.
  [[nodiscard]] virtual Runs of_line(uint32_t line) const = 0;
  // The starts of real and of inlined copies.
  [[nodiscard]] virtual Runs of_calls() const = 0;
  // Whether it starts again without a call, as it does if the compiler has made a loop of its recursion.
  [[nodiscard]] virtual bool may_recurse_by_jump() const = 0;
};

}  // namespace weft::sites

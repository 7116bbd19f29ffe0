// Runs DWARF's stack machine on terms instead of numbers.
#pragma once

#include <functional>

#include "symbols/frame.h"

namespace weft::symbols {

struct Evaluation {
  Pieces pieces;
  // It uses the stack or a callee-saved register, so it cannot hold before the prologue has run.
  bool needs_prologue = false;
};

// What some operations refer to. Without it they are unsupported.
struct EvaluationContext {
  TermRef object_address;
  // Describes the variable that an implicit pointer points into. It may give null.
  std::function<std::shared_ptr<const Variable>(const Die&)> describe_target;
};

// The pieces cover exactly `bit_size` bits.
Evaluation evaluate(const DwarfExpression& expression, const Frame& frame, uint64_t bit_size,
                    const EvaluationContext& context = {});

}  // namespace weft::symbols

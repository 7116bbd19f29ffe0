// Runs DWARF's stack machine on terms instead of numbers.
#pragma once

#include "symbols/frame.h"

namespace weft::symbols {

struct Evaluation {
  Pieces pieces;
  // It uses the stack or a callee-saved register, so it cannot hold before the prologue has run.
  bool needs_prologue = false;
};

// The pieces cover exactly `bit_size` bits.
Evaluation evaluate(const Expression& expression, const Frame& frame, uint64_t bit_size);

}  // namespace weft::symbols

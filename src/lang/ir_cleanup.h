// Removes what has no effect from an IR program.
#pragma once

#include "lang/ir.h"

namespace weft::ir {

// Leaves no unreachable code, unused result, unused label or jump to the next instruction, and numbers the
// temporaries and labels that remain from 0.
void clean_up(Program& program);

}  // namespace weft::ir

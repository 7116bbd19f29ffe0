// Arrays whose shape only the running program knows: C's variable-length ones, and those that Fortran, Ada
// and Pascal reach through a descriptor.
#pragma once

#include <functional>

#include "symbols/frame.h"

namespace weft::symbols {

// If the variable is such an array, or points to one, gives it its dimensions, and a type and pieces that
// stand for the elements. In a prologue, a bound that is kept on the stack is not there yet.
void resolve_dynamic_array(Variable& variable, const Die& die, const Frame& frame,
                           const std::function<bool()>& is_in_prologue);

}  // namespace weft::symbols

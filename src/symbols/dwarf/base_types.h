#pragma once

#include <optional>

#include "symbols/dwarf/die.h"
#include "trace/type.h"

namespace weft::symbols {

// Nothing for a number that weft cannot show: a fixed-point, decimal, biased or big-endian one, or a float
// of another format than float, double and x87's.
std::optional<trace::Type> base_type(const Die& die);

}  // namespace weft::symbols

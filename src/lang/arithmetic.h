// What the IR's operations on plain numbers give, for the interpreter and for constant folding.
#pragma once

#include <cstdint>
#include <optional>

#include "lang/ir.h"

namespace weft::ir {

// The low `bits` (1 to 64) of `value`, extended.
uint64_t extend_bits(uint64_t value, unsigned bits, bool is_signed);
bool holds(Condition condition, uint8_t width, uint64_t a, uint64_t b);
// The condition that holds for (b, a) exactly when this one does not for (a, b).
std::optional<Condition> opposite_when_swapped(Condition condition);
// For the operations from `move` to `float_resize`. Empty for a division by zero.
std::optional<uint64_t> calculate(const Instruction& instruction, uint64_t a, uint64_t b);

}  // namespace weft::ir

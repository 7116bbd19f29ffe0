// Arithmetic on the typed values of DWARF's stack.
#pragma once

#include <optional>

#include "symbols/dwarf/die.h"
#include "symbols/terms.h"

namespace weft::symbols {

struct StackType {
  enum class Kind : uint8_t { generic, signed_integer, unsigned_integer, floating };

  Kind kind = Kind::generic;
  uint64_t size = 8;

  // Nothing for a type that a term cannot hold.
  static std::optional<StackType> of(const Die& base_type);
};

// Integers are kept extended to 64 bits, as their type says.
struct StackValue {
  StackValue(TermRef bits, StackType of_type = {});  // NOLINT(google-explicit-constructor)

  TermRef term;
  StackType type;
};

bool is_unary_operation(uint8_t operation);
bool is_binary_operation(uint8_t operation);

StackValue apply_unary(uint8_t operation, const StackValue& operand);
// Nothing if terms cannot express it.
std::optional<StackValue> apply_binary(uint8_t operation, const StackValue& left, const StackValue& right);
// GCC writes a 32-bit division, right shift or absolute value as the 64-bit one, and does not extend its
// operands. This makes an operand unsupported whenever the two could differ. `is_narrow` is about the
// variable.
StackValue unless_width_matters(uint8_t operation, const StackValue& operand, bool is_narrow);
StackValue convert(const StackValue& value, StackType to);

}  // namespace weft::symbols

// From an entry of the debug information to a variable at one place in the code.
#pragma once

#include <optional>

#include "symbols/frame.h"

namespace weft::symbols {

struct DescribedVariable {
  Variable variable;
  bool needs_prologue = false;  // it lives on the stack or in a callee-saved register
  bool has_one_home = false;    // the compiler does not say from where on it is there
};

DescribedVariable describe_variable(const Frame& frame, const Die& die);
Variable describe_enumerator(DebugInformation& debug, const Die& enumerator, const Die& enumeration);

// A member of the object that `pointer` points to, or of its bases.
std::optional<Variable> member_through(const Variable& pointer, std::string_view name);

}  // namespace weft::symbols

// From an entry of the debug information to a variable at one place in the code.
#pragma once

#include <string_view>

#include "symbols/frame.h"

namespace weft::symbols {

struct DescribedVariable {
  Variable variable;
  bool needs_prologue = false;  // it lives on the stack or in a callee-saved register
  bool has_one_home = false;    // the compiler does not say from where on it is there
};

DescribedVariable describe_variable(const Frame& frame, const Die& die);
Variable describe_enumerator(DebugInformation& debug, const Die& enumerator, const Die& enumeration);

Variable refused_variable(std::string_view name, Error reason);

// A reference to a variable may name its abstract origin. This gives the copy that is in scope in the frame.
Die copy_in_frame(const Frame& frame, const Die& variable);

}  // namespace weft::symbols

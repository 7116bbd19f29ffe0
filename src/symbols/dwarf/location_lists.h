// Picks the expression that an attribute gives for one place in the code.
#pragma once

#include <optional>

#include "symbols/dwarf/debug_information.h"

namespace weft::symbols {

struct Expression {
  ByteView bytes;  // empty where there is no value
  const Unit* unit = nullptr;
  bool is_from_list = false;
};

struct CodePosition {
  FileAddress address;
  uint32_t view = 0;
  bool is_function_entry = false;
};

// GDB's choice, which goes by the address alone. Only where that finds nothing, the view decides.
Expression expression_at(DebugInformation& debug, const Die& die, unsigned attribute, CodePosition position);

}  // namespace weft::symbols

// Picks the expression that an attribute gives for one place in the code.
#pragma once

#include <optional>

#include "symbols/dwarf/debug_information.h"

namespace weft::symbols {

struct DwarfExpression {
  ByteView bytes;  // empty where there is no value
  const Unit* unit = nullptr;
  bool is_from_list = false;
  bool is_malformed = false;  // the attribute or its list is in a form that weft does not know
};

struct CodePosition {
  FileAddress address;
  // Statements without code of their own share an address, and GCC numbers them: this says which one is about
  // to run. Without it, all of them have run.
  std::optional<uint32_t> view;
  bool is_function_entry = false;  // the address is the real function's first
  bool starts_call = false;        // of the real function, or of an inlined copy
  bool is_inferred = false;        // the statement left no trace here, so no location is known to hold for it
};

DwarfExpression expression_at(DebugInformation& debug, const Die& die, unsigned attribute,
                              CodePosition position);

}  // namespace weft::symbols

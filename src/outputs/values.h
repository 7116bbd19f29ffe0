// One field of a record, as text or as JSON.
#pragma once

#include <string>

#include "analysis/field_value.h"
#include "outputs/frames.h"
#include "trace/code_word.h"

namespace weft::outputs {

// The names of code addresses in the process that made a record.
struct CodeNames {
  const analysis::SymbolNames& symbols;
  trace::AddressSpaceId space = 0;

  [[nodiscard]] const trace::Symbol* find(uint64_t address) const { return symbols.find(space, address); }

  // A pointer's value has no mark. Nor has its symbol, in the files of release 0.1.0.
  [[nodiscard]] const trace::Symbol* find_pointee(uint64_t address) const {
    const trace::Symbol* symbol = find(trace::own_address_word(address));
    return symbol != nullptr ? symbol : find(address);
  }
};

// Whether its text is indented lines, each with a line break before it, and not part of a line.
bool takes_lines(const analysis::FieldValue& value);

// As GDB would print it.
void append_text_value(std::string& out, const analysis::FieldValue& value, CodeNames names);

// A container that was cut: how an expression would reach it, such as `cart.lines[2].parts`, and its true
// size.
using CutContainer = std::pair<std::string, uint64_t>;

// Returns whether some of the value was cut off.
bool write_json_value(JsonWriter& json, const analysis::FieldValue& value, CodeNames names,
                      std::vector<CutContainer>* cut_containers = nullptr);

}  // namespace weft::outputs

#pragma once

#include "symbols/module.h"
#include "trace/items.h"

namespace weft::symbols {

// All that a trace says of the instruction at `address`, but for its space and its address at run time.
// For a return address, ask for the byte before it. `functions` is empty if the code has no name.
// With a CodeSite::scope_key, the innermost function is that scope's.
trace::Symbol describe_code(const Module& module, FileAddress address, uint64_t scope_key = 0);

// For a frame that is in no known module, by its word of trace/code_word.h: `[unknown]+0xADDRESS`.
trace::Symbol describe_unknown_code(uint64_t word);

// The section of linker stubs that holds the address, or null.
const Section* stub_section_at(const Module& module, FileAddress address);

}  // namespace weft::symbols

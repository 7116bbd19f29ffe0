#pragma once

#include <vector>

#include "symbols/elf/exception_tables.h"
#include "symbols/elf/symbol_table.h"

namespace weft::symbols {

// Divides the code at function symbols, and at unwind entries that no symbol's size covers.
std::vector<CodeUnit> find_code_units(const ElfFile& file, const SymbolTable& symbols,
                                      const std::vector<UnwindEntry>& unwind_entries);

}  // namespace weft::symbols

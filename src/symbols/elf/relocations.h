#pragma once

#include <vector>

#include "symbols/elf/file.h"

namespace weft::symbols {

// Those that are applied at load time, sorted by address.
std::vector<Relocation> read_relocations(const ElfFile& file);

}  // namespace weft::symbols

#pragma once

#include <vector>

#include "symbols/elf/file.h"

namespace weft::symbols {

using RelocationVisitor = std::function<void(const Relocation&)>;

// Those that are applied at load time.
void for_each_relocation(const ElfFile& file, const RelocationVisitor& visit);
// The same, sorted by address.
std::vector<Relocation> read_relocations(const ElfFile& file);

}  // namespace weft::symbols

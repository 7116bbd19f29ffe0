#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbols/dwarf/debug_information.h"

namespace weft::symbols {

// As the source spells it. A null entry is void; a function's entry stands for its type.
std::string type_name(DebugInformation& debug, const Die& type);

// Outermost first; nothing for a length that is not a constant.
std::vector<std::optional<uint64_t>> dimensions_of(const Die& array);

}  // namespace weft::symbols

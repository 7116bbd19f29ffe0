#pragma once

#include <string>

#include "symbols/dwarf/debug_information.h"

namespace weft::symbols {

// As the source spells it. A null entry is void; a function's entry stands for its type.
std::string type_name(DebugInformation& debug, const Die& type);

}  // namespace weft::symbols

// Where the System V ABI puts a function's arguments and its result.
#pragma once

#include <vector>

#include "symbols/dwarf/debug_information.h"
#include "symbols/terms.h"

namespace weft::symbols {

// At the function's first instruction; one for each of `parameters`.
std::vector<Pieces> argument_homes(DebugInformation& debug, const Die& function,
                                   const std::vector<Die>& parameters);

// At its `ret`.
Pieces result_home(DebugInformation& debug, const Die& function);

// The Nth integer argument, at a function's first instruction.
Pieces integer_argument_home(unsigned index);

}  // namespace weft::symbols

// Where the parameters are at the entry of a function in Fortran, Ada, Pascal or another language that the
// ABI does not cover. Their compilers agree with it on numbers and addresses, and on nothing else.
#pragma once

#include <vector>

#include "symbols/dwarf/debug_information.h"
#include "symbols/terms.h"

namespace weft::symbols {

bool has_foreign_convention(DebugInformation& debug, const Die& function);

// From the first parameter that is neither a number nor passed by its address, all are unsupported.
std::vector<Pieces> foreign_argument_homes(DebugInformation& debug, const Die& function,
                                           const std::vector<Die>& parameters);

}  // namespace weft::symbols

#pragma once

#include "stacks/address_space.h"
#include "stacks/unwinder.h"

namespace weft::stacks {

// Appends return addresses until there are `most`. `row` is the rule for the first step. Returns whether it
// has reached the outermost frame.
bool add_callers(Unwinder& unwinder, const AddressSpace& code, symbols::UnwindRow row, size_t most,
                 std::vector<uint64_t>& addresses);

}  // namespace weft::stacks

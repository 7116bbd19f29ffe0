#pragma once

#include "recording/flight/marks.h"
#include "stacks/symbolizer.h"

namespace weft::recording::flight {

// Where the thread was that took the signal, and then its return addresses. `death` has registers.
CallStack unwind_last_stack(const process::Died& death, trace::AddressSpaceId space,
                            stacks::Symbolizer& symbolizer);

}  // namespace weft::recording::flight

// Finds the calls that a thread was already in when it first hit a probe.
#pragma once

#include "layout/call_area.h"
#include "recording/instrument.h"

namespace weft::recipes::calls {

// The id of the function that starts there, or 0 if it is not probed.
using IdOfEntry = std::function<uint32_t(const symbols::Module& module, FileAddress entry)>;

// Innermost first, and as far as the stack can be unwound.
std::vector<layout::SeedFrame> find_open_calls(const recording::AskingThread& thread,
                                               const layout::Seeding& question, const IdOfEntry& id_of);

}  // namespace weft::recipes::calls

// Finds the calls that threads were already in when the probes went in.
#pragma once

#include <map>

#include "features/calls/call_area.h"
#include "recording/instrument.h"

namespace weft::calls {

// The id of the function that starts there, or 0 if it is not probed.
using IdOfEntry = std::function<uint32_t(const symbols::Module& module, FileAddress entry)>;
// Innermost first, and as far as the stack can be unwound.
using OpenCalls = std::vector<layout::SeedFrame>;

OpenCalls find_open_calls(const recording::ProbedProcess& process, const layout::Seeding& question,
                          const IdOfEntry& id_of);
// By tid, for the threads that wait in system calls: they may never come to a probe and ask.
std::map<int32_t, OpenCalls> find_waiting_calls(const recording::ProbedProcess& process,
                                                const IdOfEntry& id_of);

}  // namespace weft::calls

#pragma once

#include "recording/options.h"

namespace weft::recording {

// The Run and the Probes. The command line is the process's own if it `is_running`. The start is now, unless
// something has recorded since `launch`.
std::vector<trace::Item> opening_items(const Options& options, int32_t pid, bool is_running,
                                       std::optional<ClockSample> launch, double ticks_per_ns);

}  // namespace weft::recording

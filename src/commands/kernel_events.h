// `-k`, for the commands that have a timeline.
#pragma once

#include "commands/command.h"
#include "kernel/categories.h"
#include "recording/options.h"

namespace weft::cli {

Flag kernel_events_flag(std::vector<std::string>& names);

// After the recording has its probes, which may read kernel facts.
Result<kernel::Categories> add_kernel_events(recording::Options& recording,
                                             const std::vector<std::string>& names);

}  // namespace weft::cli

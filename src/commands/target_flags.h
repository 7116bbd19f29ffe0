// The flags that choose running processes.
#pragma once

#include "commands/recording_flags.h"

namespace weft::cli {

// Empty if they choose none.
Result<process::Selection> selection_of(const RecordingFlags& flags);

// Such as "process 4242" or "5 processes named nginx".
std::string describe_targets(const RecordingFlags& flags, std::span<const int32_t> pids);

}  // namespace weft::cli

#pragma once

#include "recording/options.h"

namespace weft::recording {

// Runs one recording to its end, and waits for a launched command. Returns the status to exit with. Call it
// before any thread starts: it forks.
Result<int> record(const Options& options);

}  // namespace weft::recording

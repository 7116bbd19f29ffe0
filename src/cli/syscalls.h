#pragma once

#include "cli/recording_flags.h"
#include "recipes/syscalls.h"

namespace weft::cli {

struct SyscallsOptions {
  RecordingFlags recording;
  recipes::SyscallOptions recipe;
};

// Returns the status to exit with.
Result<int> run_syscalls(const SyscallsOptions& options);

}  // namespace weft::cli

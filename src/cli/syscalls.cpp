#include "cli/syscalls.h"

#include "recording/recording.h"

namespace weft::cli {

Result<int> run_syscalls(const SyscallsOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("syscalls", options.recording));
  recipes::SyscallOptions recipe = options.recipe;
  recipe.wait_when_full = recording.wait_when_full;
  // They would count as events.
  recipe.reports_waiting = !recording.event_limit && !recipe.totals_only;
  recording.sources = {WEFT_TRY(recipes::syscall_source(recipe))};
  recording.announce_start = [&](int32_t pid, size_t /*sites*/) {
    announce_start(options.recording, pid, "system calls");
  };
  return recording::record(recording);
}

}  // namespace weft::cli

#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "features/locks/lock_report.h"
#include "features/locks/locks.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct LocksOptions {
  RecordingFlags recording;
  bool in_kernel = false;
};

Result<int> run_locks(const LocksOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("locks", options.recording));
  if (recording.all_processes && !options.in_kernel) return error("locks.all_needs_kernel");
  if (recording.event_limit) return error("usage.limit_without_events");
  if (options.in_kernel) {
    locks::add_kernel_locks(recording);
  } else {
    locks::add_user_locks(recording);
  }
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(options.recording, start, options.in_kernel ? "the kernel's locks" : "locks");
  };
  return recording::record(recording);
}

Command locks_command() {
  const auto options = std::make_shared<LocksOptions>();
  Command command{"locks",
                  "Show how long locks are held and waited for, and where",
                  {{"--kernel", &options->in_kernel, "", "The kernel's locks instead of the program's"}},
                  [options] { return run_locks(*options); }};
  add_recording_flags(command, options->recording);
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  return {
      verdict_on("locks", {can.launching}),
      verdict_on("locks --kernel", {can.recent_bpf}, {{can.kernel_functions, "waits, but no hold times"}})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature locks() { return {{cli::locks_command()}, locks::make_view, locks::upgrade, cli::verdicts}; }

}  // namespace weft::features

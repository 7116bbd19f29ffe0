#include "commands/feature.h"
#include "commands/kernel_events.h"
#include "commands/recording_flags.h"
#include "features/calls/call_graph.h"
#include "features/calls/call_profiler.h"
#include "outputs/spelling.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct CallsOptions {
  RecordingFlags recording;
  calls::CallOptions wanted;
  std::vector<std::string> categories;
};

Result<int> run_calls(const CallsOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("calls", options.recording));
  calls::CallOptions wanted = options.wanted;
  wanted.kprobes_only = options.recording.entry == "kprobe";
  WEFT_TRY(calls::add_call_profiler(recording, wanted));
  WEFT_TRY(add_kernel_events(recording, options.categories));
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(options.recording, start, "calls at " + outputs::counted(start.sites, "site"));
  };
  return recording::record(recording);
}

Command calls_command() {
  const auto options = std::make_shared<CallsOptions>();
  calls::CallOptions& wanted = options->wanted;
  Command command{"calls",
                  "Count and time every call, with callers and callees",
                  {{"--only", &wanted.only, "PATTERN",
                    "These functions, as [MODULE!]FUNCTION or kernel:FUNCTION (default: the executable's)"},
                   {"--skip", &wanted.skipped, "PATTERN", "Not these functions"},
                   {"--timeline", &wanted.timeline, "", "Also record each finished call"},
                   kernel_events_flag(options->categories)},
                  [options] { return run_calls(*options); }};
  add_recording_flags(command, options->recording);
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  return {verdict_on("calls", {can.launching}), verdict_on("calls --only kernel:", {can.kernel_functions})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature calls() { return {{cli::calls_command()}, calls::make_view, calls::upgrade, cli::verdicts}; }

}  // namespace weft::features

#include "recipes/calls.h"

#include "cli/kernel_events.h"
#include "cli/recording_flags.h"
#include "export/spelling.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct CallsOptions {
  RecordingFlags recording;
  recipes::CallOptions recipe;
  std::vector<std::string> categories;
};

Result<int> run_calls(const CallsOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("calls", options.recording));
  recipes::CallOptions recipe = options.recipe;
  recipe.kprobes_only = options.recording.entry == "kprobe";
  WEFT_TRY(recipes::add_call_profiler(recording, recipe));
  WEFT_TRY(add_kernel_events(recording, options.categories));
  recording.announce_start = [&](int32_t pid, size_t sites) {
    announce_start(options.recording, pid, "calls at " + exporting::counted(sites, "site"));
  };
  return recording::record(recording);
}

}  // namespace

Command calls_command() {
  const auto options = std::make_shared<CallsOptions>();
  recipes::CallOptions& recipe = options->recipe;
  Command command{"calls",
                  "Count and time every call, with callers and callees",
                  {{"--only", &recipe.only, "PATTERN",
                    "These functions, as [MODULE!]FUNCTION or kernel:FUNCTION (default: the executable's)"},
                   {"--skip", &recipe.skipped, "PATTERN", "Not these functions"},
                   {"--timeline", &recipe.timeline, "", "Also record each finished call"},
                   kernel_events_flag(options->categories)},
                  [options] { return run_calls(*options); }};
  add_recording_flags(command, options->recording);
  return command;
}

}  // namespace weft::cli

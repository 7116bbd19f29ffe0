#include "commands/recording_flags.h"
#include "features/profile/commands.h"
#include "features/profile/plan.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct StatFlags {
  RecordingFlags recording;
  std::vector<std::string> events;
};

Result<int> run_stat(const StatFlags& flags) {
  recording::Options recording = WEFT_TRY(recording_options("stat", flags.recording));
  if (recording.event_limit) return error("profile.counts_have_no_limit");
  recording.sources = {WEFT_TRY(profiling::counter_source(flags.events))};
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(flags.recording, start, "counting events");
  };
  return recording::record(recording);
}

}  // namespace

Command stat_command() {
  const auto flags = std::make_shared<StatFlags>();
  Command command{"stat",
                  "Count cycles, instructions, faults and other events",
                  {{"-e,--event", &flags->events, "NAMES",
                    "What to count, such as cycles,page-faults; see list --events"}},
                  [flags] { return run_stat(*flags); }};
  add_recording_flags(command, flags->recording);
  return command;
}

}  // namespace weft::cli

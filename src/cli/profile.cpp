#include "recipes/profile.h"

#include <fmt/format.h>

#include "cli/recording_flags.h"
#include "export/escape.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct ProfileFlags {
  RecordingFlags recording;
  recipes::ProfileOptions recipe;
};

std::string describe_sampling(const trace::SamplingTotals& settings) {
  return fmt::format("samples of {} {}{}", exporting::escape_for_terminal(settings.event),
                     settings.frequency != 0 ? fmt::format("at {} Hz", settings.frequency)
                                             : fmt::format("with a period of {}", settings.period),
                     settings.by_ptrace ? ", through ptrace" : "");
}

Result<int> run_profile(const ProfileFlags& flags) {
  recording::Options recording = WEFT_TRY(recording_options("profile", flags.recording));
  if (recording.wait_when_full) return error("profile.cannot_wait");
  recipes::ProfileOptions recipe = flags.recipe;
  recipe.sample_limit = recording.event_limit;
  recipe.duration_ns = recording.duration_ns;
  const recipes::ProfilePlan plan = WEFT_TRY(recipes::plan_profile(recipe, recording.all_processes));
  recording.sources = {plan.source};
  recording.announce_start = [&](int32_t pid, size_t /*sites*/) {
    announce_start(flags.recording, pid, describe_sampling(plan.settings));
  };
  return recording::record(recording);
}

}  // namespace

Command profile_command() {
  const auto flags = std::make_shared<ProfileFlags>();
  recipes::ProfileOptions& recipe = flags->recipe;
  Command command{
      "profile",
      "Sample stacks, user and kernel, to show where the time goes",
      {{"-e,--event", &recipe.event, "NAME",
        "What to sample (default cycles, or cpu-clock); see list --events"},
       {"-F,--frequency", &recipe.frequency, "HZ", "Samples for each second on a CPU (default 999)"},
       {"--period", &recipe.period, "N", "Sample every Nth event instead; for a clock, every N ns"},
       {"--ptrace", &recipe.use_ptrace, "", "Sample through ptrace, even where perf events work"}},
      [flags] { return run_profile(*flags); }};
  add_recording_flags(command, flags->recording);
  command.examples = R"(For example:
  weft profile -p 4242 --duration 10s
  weft profile --event branch-misses -- ./sort
  weft profile --follow -o make.weft -- make && weft export make.weft --format pprof -o make.pb.gz)";
  return command;
}

}  // namespace weft::cli

#include <fmt/format.h>

#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "features/profile/commands.h"
#include "features/profile/plan.h"
#include "outputs/escape.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct ProfileFlags {
  RecordingFlags recording;
  profiling::ProfileOptions wanted;
};

std::string describe_sampling(const profiling::SamplingTotals& settings) {
  return fmt::format("samples of {} {}{}", outputs::escape_for_terminal(settings.event),
                     settings.frequency != 0 ? fmt::format("at {} Hz", settings.frequency)
                                             : fmt::format("with a period of {}", settings.period),
                     settings.by_ptrace ? ", through ptrace" : "");
}

Result<int> run_profile(const ProfileFlags& flags) {
  recording::Options recording = WEFT_TRY(recording_options("profile", flags.recording));
  if (recording.wait_when_full) return error("profile.cannot_wait");
  profiling::ProfileOptions wanted = flags.wanted;
  wanted.sample_limit = recording.event_limit;
  wanted.duration_ns = recording.duration_ns;
  const profiling::ProfilePlan plan = WEFT_TRY(profiling::plan_profile(wanted, recording.all_processes));
  recording.sources = {plan.source};
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(flags.recording, start, describe_sampling(plan.settings));
  };
  return recording::record(recording);
}

Command profile_command() {
  const auto flags = std::make_shared<ProfileFlags>();
  profiling::ProfileOptions& wanted = flags->wanted;
  Command command{
      "profile",
      "Sample stacks, user and kernel, to show where the time goes",
      {{"-e,--event", &wanted.event, "NAME",
        "What to sample (default cycles, or cpu-clock); see list --events"},
       {"-F,--frequency", &wanted.frequency, "HZ", "Samples for each second on a CPU (default 999)"},
       {"--period", &wanted.period, "N", "Sample every Nth event instead; for a clock, every N ns"},
       {"--wall", &wanted.wall, "", "Sample all of each thread's time, and name what it waits for"},
       {"--ptrace", &wanted.use_ptrace, "", "Sample through ptrace, even where perf events work"}},
      [flags] { return run_profile(*flags); }};
  add_recording_flags(command, flags->recording);
  command.examples = R"(For example:
  weft profile -p 4242 --duration 10s
  weft profile --wall -p 4242 --duration 10s
  weft profile --event branch-misses -- ./sort
  weft profile --follow -o make.weft -- make && weft export make.weft --format pprof -o make.pb.gz)";
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  // Without perf events at all, what else they lack is beside the point.
  const Facility in_kernel = can.perf_events ? Facility() : can.perf_events_in_kernel;
  const Facility counters = can.perf_events ? Facility() : can.hardware_counters;
  return {verdict_on("profile", {either(can.perf_events, can.launching)},
                     {{can.perf_events, "through ptrace"},
                      {in_kernel, "no kernel stacks"},
                      {counters, "by the CPU clock"}}),
          verdict_on("profile -a", {can.perf_events_of_all}, {{counters, "by the CPU clock"}}),
          verdict_on("stat", {can.perf_events},
                     {{in_kernel, "user mode only"}, {counters, "software events only"}})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature profile() {
  return {{cli::profile_command(), cli::stat_command()},
          profiling::make_view,
          profiling::upgrade,
          cli::verdicts,
          cli::ListSwitch{"--events", "Show the events that profile and stat take", cli::print_perf_events}};
}

}  // namespace weft::features

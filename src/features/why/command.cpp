#include <unistd.h>

#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "commands/syscall_filter_flags.h"
#include "error/records.h"
#include "features/why/failure_log.h"
#include "features/why/failure_source.h"
#include "features/why/view.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

constexpr int kNotFoundStatus = 127;

struct WhyFlags {
  RecordingFlags recording;
  why::WhyOptions wanted;
  std::optional<std::string> log;
};

Result<int> run_why(const WhyFlags& flags) {
  recording::Options recording = WEFT_TRY(recording_options("why", flags.recording));
  why::WhyOptions wanted = flags.wanted;
  wanted.wait_when_full = recording.wait_when_full;
  recording.sources = {WEFT_TRY(why::failure_source(wanted))};
  recording.reports_failed_launch = true;
  if (flags.log) {
    recording.open_output = [&, open = recording.open_output]() -> Result<std::unique_ptr<trace::Sink>> {
      // A log that cannot be written is refused before the command runs.
      WEFT_TRY(append_to_log(*flags.log, {}));
      return why::make_failure_log(*flags.log, WEFT_TRY(open()));
    };
  }
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(flags.recording, start, "failed calls");
  };
  Result<int> status = recording::record(recording);
  // The command is there, and the results say what it lacks.
  const bool is_explained = !status && status.error().name == "command.not_found" &&
                            access(flags.recording.command.front().c_str(), F_OK) == 0 &&
                            flags.recording.command.front().find('/') != std::string::npos;
  return is_explained ? kNotFoundStatus : status;
}

Command why_command() {
  const auto flags = std::make_shared<WhyFlags>();
  Command command{
      "why",
      "Name the cause of each system call that fails",
      {{"--all", &flags->wanted.shows_routine, "", "Also show routine failures, such as library search"},
       {"--log", &flags->log, "FILE", "Also append the records to this log, for weft explain"},
       {"--ptrace", &flags->wanted.use_ptrace, "",
        "Hold each failing thread while its files are looked at, which slows all calls"}},
      [flags] { return run_why(*flags); }};
  add_syscall_filter_flags(command, flags->wanted.filters);
  add_recording_flags(command, flags->recording);
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  return {verdict_on("why", {either(can.recent_bpf, can.launching)},
                     {{can.recent_bpf, "through ptrace, which is slow"}})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature why() { return {{cli::why_command()}, why::make_view, nullptr, cli::verdicts}; }

}  // namespace weft::features

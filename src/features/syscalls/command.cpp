#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "commands/syscall_filter_flags.h"
#include "features/syscalls/call_source.h"
#include "features/syscalls/syscall_totals.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct SyscallsOptions {
  RecordingFlags recording;
  syscalls::SyscallOptions wanted;
};

Result<int> run_syscalls(const SyscallsOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("syscalls", options.recording));
  syscalls::SyscallOptions wanted = options.wanted;
  wanted.wait_when_full = recording.wait_when_full;
  // They would count as events.
  wanted.reports_waiting = !recording.event_limit && !wanted.totals_only;
  recording.sources = {WEFT_TRY(syscalls::syscall_source(wanted))};
  recording.announce_start = [&](const recording::Start& start) {
    announce_start(options.recording, start, "system calls");
  };
  return recording::record(recording);
}

Command syscalls_command() {
  const auto options = std::make_shared<SyscallsOptions>();
  syscalls::SyscallOptions& wanted = options->wanted;
  Command command{"syscalls",
                  "Show system calls, with totals per call and per file",
                  {{"--totals", &wanted.totals_only, "", "Print only the totals"},
                   {"--bytes", &wanted.buffer_bytes, "N", "Show this much of each buffer (default 32)"},
                   {"--ptrace", &wanted.use_ptrace, "", "Use ptrace, which is slow, even where BPF works"}},
                  [options] { return run_syscalls(*options); }};
  add_syscall_filter_flags(command, wanted.filters);
  add_recording_flags(command, options->recording);
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  return {verdict_on("syscalls", {either(can.bpf_syscalls, can.launching)},
                     {{can.bpf_syscalls, "through ptrace, which is slow"}})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature syscalls() { return {{cli::syscalls_command()}, syscalls::make_view, nullptr, cli::verdicts}; }

}  // namespace weft::features

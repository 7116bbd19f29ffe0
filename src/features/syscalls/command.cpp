#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "features/syscalls/call_source.h"
#include "features/syscalls/syscall_totals.h"
#include "recording/recording.h"

namespace weft::cli {
namespace {

struct SyscallsOptions {
  RecordingFlags recording;
  syscalls::SyscallOptions recipe;
};

Result<int> run_syscalls(const SyscallsOptions& options) {
  recording::Options recording = WEFT_TRY(recording_options("syscalls", options.recording));
  syscalls::SyscallOptions recipe = options.recipe;
  recipe.wait_when_full = recording.wait_when_full;
  // They would count as events.
  recipe.reports_waiting = !recording.event_limit && !recipe.totals_only;
  recording.sources = {WEFT_TRY(syscalls::syscall_source(recipe))};
  recording.announce_start = [&](int32_t pid, size_t /*sites*/) {
    announce_start(options.recording, pid, "system calls");
  };
  return recording::record(recording);
}

Command syscalls_command() {
  const auto options = std::make_shared<SyscallsOptions>();
  syscalls::SyscallOptions& recipe = options->recipe;
  Command command{
      "syscalls",
      "Show system calls, with totals per call and per file",
      {{"-e,--call", &recipe.filters.calls, "CALLS", "Only these calls or classes, such as openat,stat*"},
       {"--class", &recipe.filters.classes, "CLASSES",
        "Only these of file, network, process, memory, signal"},
       {"--skip", &recipe.filters.skipped, "CALLS", "Not these calls or classes"},
       {"--path", &recipe.filters.paths, "PATH",
        "Only calls on this file, under this folder, or matching this"},
       {"--failed", &recipe.filters.failed_only, "", "Only calls that fail"},
       {"--totals", &recipe.totals_only, "", "Print only the totals"},
       {"--bytes", &recipe.buffer_bytes, "N", "Show this much of each buffer (default 32)"},
       {"--ptrace", &recipe.use_ptrace, "", "Use ptrace, which is slow, even where BPF works"}},
      [options] { return run_syscalls(*options); }};
  add_recording_flags(command, options->recording);
  return command;
}

std::vector<Verdict> verdicts(const Facilities& can) {
  return {
      verdict_on("syscalls", {either(can.bpf, can.launching)}, {{can.bpf, "through ptrace, which is slow"}})};
}

}  // namespace
}  // namespace weft::cli

namespace weft::features {

cli::Feature syscalls() { return {{cli::syscalls_command()}, syscalls::make_view, nullptr, cli::verdicts}; }

}  // namespace weft::features

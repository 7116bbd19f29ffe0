#include "recording/opening.h"

#include <chrono>

#include "process/proc_files.h"
#include "recording/machine.h"

namespace weft::recording {

std::vector<trace::Item> opening_items(const Options& options, int32_t pid, bool is_running,
                                       std::optional<ClockSample> launch, double ticks_per_ns) {
  const std::chrono::nanoseconds since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const ClockSample now = sample_clocks();
  const ClockSample start = launch.value_or(now);
  const uint64_t start_unix_ns =
      static_cast<uint64_t>(since_epoch.count()) - (now.nanoseconds - start.nanoseconds);
  std::vector<std::string> command =
      is_running ? process::read_command_line(process::live_thread_of(pid)) : options.command;
  if (pid == 0 && options.selection.has_patterns()) command = {"processes", options.selection.describe()};
  std::vector<trace::Item> items = {trace::Run{options.subcommand, std::move(command), pid, start,
                                               start_unix_ns, ticks_per_ns, describe_machine()}};
  for (uint32_t id = 1; const lang::Probe& probe : options.probes)
    items.emplace_back(trace::Probe{id++, probe.location.text, probe.text});
  return items;
}

}  // namespace weft::recording

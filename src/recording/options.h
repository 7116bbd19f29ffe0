#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/source.h"
#include "lang/probe.h"
#include "patch/entry.h"
#include "process/selection.h"
#include "recording/control/answer.h"
#include "symbols/type_file.h"
#include "trace/items.h"

namespace weft::recording {

class Instrument;

struct FlightOptions {
  uint64_t snapshot_interval_ns = 1'000'000'000;  // between snapshots that the target asks for, on average
};

struct Start {
  std::vector<int32_t> pids;
  size_t sites = 0;
};

struct Options {
  std::string subcommand;
  std::vector<lang::Probe> probes;  // those in the kernel are left to the sources
  symbols::TypeFiles type_files;
  std::vector<kernel::SourceMaker> sources;
  std::shared_ptr<Instrument> instrument;  // for the built-in probes that are not in the kernel

  // One of the three.
  std::vector<std::string> command;
  process::Selection selection;
  bool all_processes = false;  // only without user probes

  bool shows_kernel_facts = false;     // one of the sources must serve them
  bool reports_failed_launch = false;  // what the sources saw of it
  bool follow = false;                 // the children that start from now on
  bool wait_when_full = false;
  patch::Entry entry = patch::Entry::jump;
  bool keeps_scenes = false;  // events also hold what a debugger needs to find their values
  bool keeps_spans = false;   // see lang::keep_spans()
  std::optional<uint64_t> ring_size;
  std::optional<uint64_t> memory_limit;  // for each process
  std::optional<uint64_t> event_limit;
  std::optional<uint64_t> duration_ns;
  std::optional<uint64_t> interval_ns;  // how often the output gets a trace::Interim
  std::optional<FlightOptions> flight;

  // Called once the probes are known to be good, and before they are put in place.
  std::function<Result<std::unique_ptr<trace::Sink>>()> open_output;
  // Called once the recording has really started, so that a failed start replaces no earlier one.
  std::function<Result<void>()> keep_output = [] { return Result<void>(); };
  // For what the user should hear at once.
  std::function<void(const Error&)> notify;
  std::function<void(const Start&)> announce_start;
  // Without it, `weft ctl` cannot reach the recording.
  std::function<PrintedAnswer(const Answer&, bool json)> print_answer;

  // Then what fails in that process is the recording's failure.
  [[nodiscard]] bool has_one_process() const { return !follow && selection.pids.size() <= 1; }
  // For a probe that matches nothing at the start.
  [[nodiscard]] bool expects_other_programs() const { return selection.takes_descendants || selection.waits; }
};

}  // namespace weft::recording

// Adds probes to a running recording, and removes them.
#pragma once

#include "kernel/probes/probe_source.h"
#include "recording/traced_process.h"

namespace weft::recording {

// What live control needs of the recording. It runs on the main thread, with the modules locked.
struct ControlledRecording {
  RecordingContext& context;
  std::map<process::TargetId, TracedProcess>& processes;
  int32_t pid = 0;                                // the first, if there was one
  std::function<std::vector<int32_t>()> members;  // all that it should have now
  // Starts to trace those with a keeper, for the probe on trial, which it confirms.
  std::function<Result<void>()> attach;
  // Handles the keeper's reports that came before its last reply.
  std::function<Result<void>()> catch_up;

  [[nodiscard]] std::vector<int32_t> pids() const;
};

class LiveProbes {
 public:
  explicit LiveProbes(const ControlledRecording& recording)
      : recording_(recording), context_(recording.context) {}

  // Returns its id and its sites. A failure leaves the recording as it was.
  Result<trace::ProbeTotals> add(std::string_view text, patch::Entry entry);
  Result<void> remove(uint32_t id);
  // Empties the tables of all threads into the collector's.
  Result<void> take_tables();

 private:
  Result<trace::ProbeTotals> add_in_kernel(uint32_t id);
  Result<trace::ProbeTotals> add_in_processes(uint32_t id);
  [[nodiscard]] kernel::ProbeHost* kernel_probes() const;
  Result<void> for_each_process(const std::function<Result<void>(TracedProcess&)>& work);

  const ControlledRecording& recording_;
  RecordingContext& context_;
};

}  // namespace weft::recording

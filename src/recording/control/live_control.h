// Carries out the verbs of `weft ctl`.
#pragma once

#include "recording/control/mask.h"
#include "recording/control/server.h"

namespace weft::recording {

class LiveControl {
 public:
  LiveControl(ControlledRecording recording, ControlServer server);
  LiveControl(const LiveControl&) = delete;
  LiveControl& operator=(const LiveControl&) = delete;

  // Readable when serve() has something to do, as is the collector's.
  [[nodiscard]] int descriptor() const { return server_.descriptor(); }
  void serve();

 private:
  // A request whose answer is not sent yet.
  struct Pending {
    ControlServer::ClientId client = 0;
    bool json = false;
    Answer answer;
  };
  using Call = std::shared_ptr<Pending>;

  Result<void> carry_out_for_all_children(const Call& call, ControlRequest request);
  // It answers, or has the collector do so, unless it fails.
  Result<void> carry_out(const Call& call, ControlRequest request);
  Result<void> add(const Call& call, std::string_view text, patch::Entry entry);
  Result<void> remove(const Call& call, std::string_view number);
  Result<void> set_paused(const Call& call, bool paused);
  Result<void> snapshot(const Call& call, ControlRequest request);
  void status(const Call& call);

  [[nodiscard]] ProbeStatus describe(trace::ProbeTotals totals) const;
  Collector::Done answer_later(const Call& call);
  void answer(const Call& call, const Result<void>& outcome);

  ControlledRecording recording_;
  RecordingContext& context_;
  ControlServer server_;
  LiveProbes probes_{recording_};
  Mask mask_{recording_, probes_};
  uint64_t started_ns_ = monotonic_ns();
};

}  // namespace weft::recording

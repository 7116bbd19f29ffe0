// One run, from tstart on: takes the records of its tracepoints into the buffer, and ends when it must.
#pragma once

#include "gdb/tracing/frame_buffer.h"
#include "gdb/tracing/installed_tracepoints.h"
#include "gdb/tracing/record_merger.h"
#include "gdb/tracing/trace_frame.h"

namespace weft::gdb {

struct RunEnding {
  enum class Reason : uint8_t { asked, disconnected, buffer_full, pass_count, failure };

  Reason reason = Reason::asked;
  uint16_t tracepoint = 0;
  std::optional<Error> failure;
};

class TraceRun {
 public:
  TraceRun(TraceEngine& engine, TraceDefinitions& definitions, FrameBuffer& frames, ClockSample earlier)
      : engine_(engine), frames_(frames), installed_(engine, definitions, earlier) {}

  Result<void> start();
  // Follows the definitions: new tracepoints, and which are enabled.
  Result<void> update();
  bool poll();
  // A reason that the remaining records give comes first.
  void stop(RunEnding::Reason reason);

  [[nodiscard]] const std::optional<RunEnding>& ending() const { return ending_; }
  [[nodiscard]] uint64_t start_time() const { return start_time_; }
  [[nodiscard]] uint64_t stop_time() const { return stop_time_; }
  [[nodiscard]] TraceLosses losses() const;
  [[nodiscard]] const InstalledTracepoints& installed() const { return installed_; }

  // These take a frame of the buffer.
  [[nodiscard]] const TracepointDefinition& tracepoint_of(ByteView records) const;
  [[nodiscard]] TraceFrame decode(ByteView records) const;

 private:
  using Location = InstalledTracepoints::Location;

  struct Unfinished {
    Bytes records;
    size_t parts = 0;
  };

  bool take_records(uint64_t until_ticks);
  void take_part(int32_t tid, ByteView record, const Location& location, size_t part);
  void take_frames(TracepointDefinition& definition, ByteView frames, size_t size);
  void look_for_lost_last_pass();

  TraceEngine& engine_;
  FrameBuffer& frames_;
  InstalledTracepoints installed_;
  RecordMerger merger_;
  std::map<std::pair<uint64_t, int32_t>, Unfinished> unfinished_;  // by serial and thread
  std::optional<RunEnding> ending_;
  TraceLosses losses_before_;
  uint64_t start_time_ = 0;
  uint64_t stop_time_ = 0;
};

}  // namespace weft::gdb

// What `tstatus` shows.
#pragma once

#include "gdb/tracing/trace_run.h"

namespace weft::gdb {

// What GDB has set for runs in general.
struct TraceSettings {
  bool outlives_gdb = false;
  std::string user;
  std::string notes;
  std::string stop_note;

  // Takes the text of QTNotes after its name.
  Result<void> read_notes(PacketReader& packet);
};

// The reply to qTStatus, without its T. `run` is null before the first. Losses are added to the notes.
std::string status_of(const TraceRun* run, const FrameBuffer& frames, const TraceSettings& settings);

// Cuts the texts so that the status fits a line of a trace file.
TraceSettings shortened(TraceSettings settings);

}  // namespace weft::gdb

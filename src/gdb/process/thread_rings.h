// The memory that a process shares with weft for one run: its variables, and the ring of each thread.
#pragma once

#include <list>

#include "base/mapping.h"
#include "gdb/server.h"
#include "gdb/trace_engine.h"
#include "layout/shared_header.h"
#include "layout/slot_readers.h"
#include "process/protocol.h"

namespace weft::gdb {

class ThreadRings {
 public:
  static layout::SlotGeometry geometry();

  static Result<ThreadRings> open(const std::string& path, Notify notify);

  [[nodiscard]] layout::SharedHeader& header() const { return header_.as<layout::SharedHeader>(); }
  // Losses are counted for the probes up to this one.
  void note_probe(uint32_t probe) { last_probe_ = std::max(last_probe_, probe); }

  void add(const process::ThreadStarted& thread);
  void end(const process::ThreadEnded& thread);
  // Returns the slots that have been read to their end.
  std::vector<uint32_t> drain(const TraceEngine::RecordVisitor& visit);
  [[nodiscard]] bool is_last(int32_t tid) const { return is_draining_ && rings_.back().thread.tid == tid; }
  [[nodiscard]] TraceLosses losses() const;

 private:
  struct Ring {
    process::ThreadStarted thread;
    Mapping head;
    layout::Slot slot;
    std::optional<layout::RingReader> reader;
    bool has_ended = false;
  };

  ThreadRings(Descriptor file, Mapping header, Mapping pool, Notify notify)
      : file_(std::move(file)),
        header_(std::move(header)),
        pool_(std::move(pool)),
        notify_(std::move(notify)) {}

  size_t read(Ring& ring, const TraceEngine::RecordVisitor& visit);
  void add_losses(const Ring& ring, TraceLosses& losses) const;

  Descriptor file_;
  layout::SlotGeometry geometry_ = geometry();
  Mapping header_;
  Mapping pool_;
  Notify notify_;
  std::list<Ring> rings_;  // the busiest last
  bool is_draining_ = false;
  uint32_t last_probe_ = 0;
  TraceLosses losses_of_ended_;
  Bytes records_;
};

}  // namespace weft::gdb

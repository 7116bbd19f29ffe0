// Turns what a flight recorder holds into items: in order, and with marks that say what is missing.
#pragma once

#include "layout/flight_ring.h"
#include "recording/collector/thread_merger.h"
#include "recording/flight/kernel_history.h"
#include "recording/flight/marks.h"
#include "recording/space_log.h"

namespace weft::recording::flight {

using ThreadId = ThreadMerger::ThreadId;

// How many records a thread had written at some time, and how many of them were no events.
struct RecordCount {
  uint64_t records = 0;
  uint32_t marks = 0;

  void add(bool is_event) {
    records++;
    marks += is_event ? 0U : 1U;
  }
  [[nodiscard]] uint64_t events_since(RecordCount earlier) const;
};

// As if the records up to `ticks` had been overwritten.
void forget_records(layout::RingHistory& history, uint64_t ticks, const IsEvent& is_event);

class Snapshot {
 public:
  // Says whether a record from a ring is sound. If so, it is in the snapshot.
  using Admit = std::function<bool(trace::AddressSpaceId space, ByteView record)>;
  struct Taken {
    RecordCount until;
    bool is_corrupt = false;
  };

  // It holds nothing later than `cut`.
  Snapshot(uint64_t cut, MarkWriter& marks, IsEvent is_event)
      : cut_(cut), marks_(marks), is_event_(std::move(is_event)) {}

  // Without the thread's first `unwanted` records.
  Taken add_thread(ThreadId thread, const SpaceLog& spaces, const layout::RingHistory& history,
                   RecordCount unwanted, const Admit& admit);
  void add_kernel(const KernelMark& mark, ByteView record);
  // After the thread's own records.
  void add_death(ThreadId thread, trace::AddressSpaceId space, ByteView record);
  void add_gap(GapSource source, Gap gap);
  // The totals were reset at that time.
  void add_reset(ClockSample time) { reset_ = time; }

  // `clocks` are samples from the time that it covers. `facts` gets the count of events.
  Result<void> write(trace::Sink& sink, std::span<const ClockSample> clocks, ThreadId trigger,
                     SnapshotFacts& facts);

 private:
  struct Extent {
    uint64_t first = UINT64_MAX;
    uint64_t gap_until = 0;
  };

  void note_record(ThreadId thread, ByteView record);
  void add_ring_gap(ThreadId thread, trace::AddressSpaceId space, uint64_t events, uint64_t next_ticks);
  void add_mark(ThreadId thread, size_t queue, const Bytes& record);
  Result<void> write_until(trace::Sink& sink, uint64_t ticks);

  uint64_t cut_;
  MarkWriter& marks_;
  IsEvent is_event_;
  std::optional<ClockSample> reset_;
  ThreadMerger merger_;
  std::map<ThreadId, Extent> extents_;
  uint64_t kernel_gap_until_ = 0;
  uint64_t events_ = 0;
};

}  // namespace weft::recording::flight

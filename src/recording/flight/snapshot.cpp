#include "recording/flight/snapshot.h"

#include <algorithm>

#include "trace/records.h"

namespace weft::recording::flight {
namespace {

// The merger keeps the order within each of its queues.
enum SnapshotQueue : size_t { kMarkQueue, kEndedThreadsQueue, kFirstSourceQueue };

}  // namespace

uint64_t RecordCount::events_since(RecordCount earlier) const {
  const uint64_t written = records - std::min(records, earlier.records);
  return written - std::min<uint64_t>(written, marks - earlier.marks);
}

void forget_records(layout::RingHistory& history, uint64_t ticks, const IsEvent& is_event) {
  for (; !history.blocks.empty(); history.blocks.erase(history.blocks.begin())) {
    auto& [place, records] = history.blocks.front();
    ByteView rest = records;
    for (auto frame = trace::first_record(rest); frame && frame->ticks <= ticks;
         frame = trace::first_record(rest)) {
      history.records_before++;
      history.marks_before += is_event(rest) ? 0U : 1U;
      place.offset += frame->size;
      rest = rest.subspan(frame->size);
    }
    records.erase(records.begin(), records.end() - std::ssize(rest));
    if (!records.empty()) return;
  }
}

Snapshot::Taken Snapshot::add_thread(ThreadId thread, const SpaceLog& spaces,
                                     const layout::RingHistory& history, RecordCount unwanted,
                                     const Admit& admit) {
  RecordCount seen{history.records_before, history.marks_before};
  if (seen.records > unwanted.records) {
    const uint64_t next =
        history.blocks.empty() ? cut_ : read_at<uint64_t>(history.blocks[0].records, 0).value_or(0);
    // The history of a thread that has ended may begin after the cut.
    if (next > cut_) return {unwanted};
    add_ring_gap(thread, spaces.at(next), seen.events_since(unwanted), next);
  }
  const auto taken = [&](bool is_corrupt) {
    return Taken{seen.records > unwanted.records ? seen : unwanted, is_corrupt};
  };
  for (const layout::RingHistory::Block& block : history.blocks) {
    layout::RingPlace place = block.place;
    for (ByteView rest = block.records; !rest.empty();) {
      const std::optional<trace::RecordFrame> frame = trace::first_record(rest);
      if (!frame || frame->ticks > cut_) return taken(!frame);
      const ByteView record = rest.first(frame->size);
      if (seen.records >= unwanted.records) {
        const trace::AddressSpaceId space = spaces.at(frame->ticks);
        if (!admit(space, record)) return taken(true);
        merger_.add_user(thread, space, record, place);
        note_record(thread, record);
      }
      seen.add(is_event_(record));
      rest = rest.subspan(frame->size);
      place.offset += frame->size;
    }
  }
  return taken(false);
}

// Its mark comes just before that of the history's beginning, which comes just before the next record.
void Snapshot::add_ring_gap(ThreadId thread, trace::AddressSpaceId space, uint64_t events,
                            uint64_t next_ticks) {
  const uint64_t until = std::max<uint64_t>(next_ticks, 3) - 2;
  merger_.add_user(thread, space, marks_.overwritten(until, GapSource::probes, events), {});
  extents_[thread].gap_until = until;
}

void Snapshot::note_record(ThreadId thread, ByteView record) {
  uint64_t& first = extents_[thread].first;
  first = std::min(first, trace::frame_of(record).ticks);
  if (is_event_(record)) events_++;
}

void Snapshot::add_kernel(const KernelMark& mark, ByteView record) {
  const uint64_t ticks = trace::frame_of(record).ticks;
  if (mark.has_space) {
    merger_.add_user({mark.pid, mark.tid}, mark.space, record, {});
  } else {
    merger_.add_kernel({mark.pid, mark.tid}, kFirstSourceQueue + mark.source, record, ticks, mark.stamp);
  }
  note_record({mark.pid, mark.tid}, record);
}

void Snapshot::add_death(ThreadId thread, trace::AddressSpaceId space, ByteView record) {
  merger_.add_user(thread, space, record, {});
}

void Snapshot::add_gap(GapSource source, Gap gap) {
  if (gap.events == 0) return;
  const uint64_t until = std::min(gap.until, cut_);
  if (source == GapSource::kernel) kernel_gap_until_ = until;
  add_mark({}, source == GapSource::kernel ? kMarkQueue : kEndedThreadsQueue,
           marks_.overwritten(until, source, gap.events));
}

void Snapshot::add_mark(ThreadId thread, size_t queue, const Bytes& record) {
  merger_.add_kernel(thread, queue, record, trace::frame_of(record).ticks, {});
}

Result<void> Snapshot::write_until(trace::Sink& sink, uint64_t ticks) {
  if (reset_ && reset_->ticks <= std::min(ticks, cut_)) {
    const ClockSample reset = *std::exchange(reset_, std::nullopt);
    WEFT_TRY(write_until(sink, reset.ticks));
    WEFT_TRY(sink.accept(trace::Reset{{reset.ticks, reset}}));
  }
  for (const ThreadMerger::Batch& batch : merger_.take_until(ticks))
    WEFT_TRY(sink.accept(trace::Events{batch.thread.pid, batch.thread.tid, batch.space, batch.records}));
  return {};
}

Result<void> Snapshot::write(trace::Sink& sink, std::span<const ClockSample> clocks, ThreadId trigger,
                             SnapshotFacts& facts) {
  for (const auto& [thread, extent] : extents_) {
    const uint64_t gap_until = std::max(extent.gap_until, kernel_gap_until_);
    const uint64_t begin = gap_until != 0 ? gap_until + 1 : std::max<uint64_t>(extent.first, 1) - 1;
    add_mark(thread, kMarkQueue, marks_.history_begins(begin, gap_until != 0));
  }
  // In slices of time, so that no reader must hold all of it.
  for (const ClockSample clock : clocks) {
    if (clock.ticks >= cut_) break;
    WEFT_TRY(write_until(sink, clock.ticks));
    WEFT_TRY(sink.accept(trace::Watermark{clock.ticks, clock}));
  }
  WEFT_TRY(write_until(sink, UINT64_MAX));
  facts.events = events_;
  const uint64_t end = cut_ + 2;  // after the other marks
  WEFT_TRY(sink.accept(trace::Events{trigger.pid, trigger.tid, 0, marks_.snapshot(end, facts)}));
  return sink.accept(trace::Watermark{end, sample_clocks(), true});
}

}  // namespace weft::recording::flight

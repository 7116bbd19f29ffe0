#include "gdb/process/thread_rings.h"

#include <fcntl.h>

#include "base/clock.h"
#include "layout/slot_layout.h"
#include "process/memory_cap.h"

namespace weft::gdb {

layout::SlotGeometry ThreadRings::geometry() {
  return process::fit_to_limits({.ring_size = layout::kDefaultRingSize}, std::nullopt);
}

Result<ThreadRings> ThreadRings::open(const std::string& path, Notify notify) {
  Descriptor file = WEFT_TRY(Descriptor::open(path, O_RDWR));
  Mapping header = WEFT_TRY(Mapping::shared(file.get(), 0, layout::kSharedHeaderSize));
  Mapping pool = WEFT_TRY(layout::map_pool(file.get(), geometry()));
  return ThreadRings(std::move(file), std::move(header), std::move(pool), std::move(notify));
}

void ThreadRings::add(const process::ThreadStarted& thread) {
  // A stand-in is announced again.
  rings_.remove_if([&](const Ring& known) { return known.thread.slot == thread.slot && !known.has_ended; });
  Ring& ring = rings_.emplace_back(Ring{thread});
  if (thread.muted) return;
  Result<Mapping> head = layout::map_slot(file_.get(), geometry_, thread.slot);
  if (!head) return notify_(head.error());
  ring.head = std::move(*head);
  ring.slot = {ring.head.bytes(), layout::Pool(pool_.bytes()), geometry_, thread.slot};
  if (!thread.stands_in) ring.reader.emplace(ring.slot, geometry_, thread.address);
}

void ThreadRings::end(const process::ThreadEnded& thread) {
  for (Ring& ring : rings_) ring.has_ended |= ring.thread.slot == thread.slot;
}

size_t ThreadRings::read(Ring& ring, const TraceEngine::RecordVisitor& visit) {
  constexpr size_t kBatch = 16 << 10;  // it stays in the nearest cache
  const uint64_t start_ticks = read_ticks();
  size_t size = 0;
  // A little more than the ring holds, however fast its thread writes.
  for (uint64_t left = (geometry_.ring_size + layout::kRingReserve) / kBatch + 2; left > 0 && ring.reader;
       left--) {
    records_.clear();
    const layout::RingReader::Progress progress = ring.reader->read(records_, kBatch);
    size += records_.size();
    if (!records_.empty()) visit(ring.thread.tid, records_);
    if (progress.corrupt) {
      notify_(error("recording.ring_overwritten", {{"tid", ring.thread.tid}}));
      ring.reader.reset();
    }
    // Later records could only be copied aside, until the other rings have been read again.
    const bool is_late = !ring.has_ended && read_at<uint64_t>(records_, 0) > start_ticks;
    if (!progress.more_to_read || is_late) break;
  }
  return size;
}

std::vector<uint32_t> ThreadRings::drain(const TraceEngine::RecordVisitor& visit) {
  std::vector<uint32_t> finished;
  auto busiest = rings_.end();
  size_t most = 0;
  is_draining_ = true;
  for (auto ring = rings_.begin(); ring != rings_.end(); ++ring) {
    const size_t size = read(*ring, visit);
    if (size > most) busiest = ring;
    most = std::max(most, size);
    if (!ring->has_ended) continue;
    add_losses(*ring, losses_of_ended_);
    finished.push_back(ring->thread.slot);
  }
  is_draining_ = false;
  if (most != 0) rings_.splice(rings_.end(), rings_, busiest);
  rings_.remove_if([](const Ring& ring) { return ring.has_ended; });
  return finished;
}

void ThreadRings::add_losses(const Ring& ring, TraceLosses& losses) const {
  for (uint32_t probe = 1; probe <= last_probe_ && !ring.head.bytes().empty(); probe++) {
    const layout::ProbeCounters counters = layout::read_probe_counters(ring.slot, probe);
    losses.frames += counters.lost_ring_full;
    losses.faults += counters.faults;
  }
}

TraceLosses ThreadRings::losses() const {
  TraceLosses losses = losses_of_ended_;
  for (const Ring& ring : rings_) add_losses(ring, losses);
  return losses;
}

}  // namespace weft::gdb

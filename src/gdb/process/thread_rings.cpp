#include "gdb/process/thread_rings.h"

#include <fcntl.h>

#include "base/clock.h"
#include "layout/slot_layout.h"
#include "process/shared_memory.h"

namespace weft::gdb {

Result<ThreadRings> ThreadRings::open(const std::string& path, Notify notify) {
  Descriptor file = WEFT_TRY(Descriptor::open(path, O_RDWR));
  Mapping header = WEFT_TRY(Mapping::shared(file.get(), 0, layout::kSharedHeaderSize));
  return ThreadRings(std::move(file), std::move(header), std::move(notify));
}

void ThreadRings::add(const process::ThreadStarted& thread) {
  Ring& ring = rings_.emplace_back(Ring{thread});
  if (thread.muted) return;
  Result<Mapping> slot =
      Mapping::shared(file_.get(), kGeometry.offset_of_slot(thread.slot), kGeometry.slot_size());
  if (!slot) return notify_(slot.error());
  ring.slot = std::move(*slot);
  ring.reader.emplace(ring.slot.bytes(), kGeometry, thread.address);
  // A fresh page costs a thread ten times what its frames do. With many threads, memory matters more.
  constexpr uint32_t kMostTouchedRings = 4;
  if (rings_opened_++ < kMostTouchedRings) process::touch_ring_of(thread.tid, thread.address, kGeometry);
}

void ThreadRings::end(const process::ThreadEnded& thread) {
  for (Ring& ring : rings_) ring.has_ended |= ring.thread.slot == thread.slot;
}

size_t ThreadRings::read(Ring& ring, const TraceEngine::RecordVisitor& visit) {
  constexpr size_t kBatch = 16 << 10;  // it stays in the nearest cache
  const uint64_t start_ticks = read_ticks();
  size_t size = 0;
  // A little more than the ring holds, however fast its thread writes.
  for (uint64_t left = (kGeometry.ring_size + layout::kRingReserve) / kBatch + 2; left > 0 && ring.reader;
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
  for (uint32_t probe = 1; probe <= last_probe_ && !ring.slot.bytes().empty(); probe++) {
    const layout::ProbeCounters counters = layout::read_probe_counters(ring.slot.bytes(), probe);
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

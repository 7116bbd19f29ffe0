#include "recording/flight/kernel_history.h"

#include <algorithm>

#include "trace/records.h"

namespace weft::recording::flight {
namespace {

constexpr size_t kChunksPerSource = 32;
constexpr size_t kLargestKernelEntry = sizeof(KernelMark) + kMaxRecordSize;
static_assert(sizeof(KernelMark) % kRecordAlignment == 0);

void append_kernel_entry(Bytes& entries, const KernelMark& mark, ByteView record) {
  append(entries, bytes_of(mark));
  append(entries, record);
}

}  // namespace

void KernelHistory::for_each_in(Bytes& entries, const Visit& visit) {
  for (size_t offset = 0; offset < entries.size();) {
    const ByteView rest = ByteView(entries).subspan(offset + sizeof(KernelMark));
    const ByteView record = rest.first(trace::frame_of(rest).size);
    visit(*reinterpret_cast<KernelMark*>(&entries[offset]), record);
    offset += sizeof(KernelMark) + record.size();
  }
}

void KernelHistory::add_waiting(const KernelMark& mark, ByteView record, uint64_t ticks) {
  append_kernel_entry(waiting_, mark, record);
  std::memcpy(&waiting_[waiting_.size() - record.size() + offsetof(RecordHeader, ticks)], &ticks,
              sizeof ticks);
}

void KernelHistory::admit(uint64_t ticks, const Visit& visit) {
  Bytes later;
  for_each_in(waiting_, [&](KernelMark& mark, ByteView record) {
    if (trace::frame_of(record).ticks > ticks) return append_kernel_entry(later, mark, record);
    visit(mark, record);
    keep(mark, record);
  });
  waiting_.assign(later.begin(), later.end());
}

void KernelHistory::keep(const KernelMark& mark, ByteView record) {
  const size_t chunk_size = std::max(bytes_per_source_ / kChunksPerSource, kLargestKernelEntry);
  if (mark.source >= rings_.size()) rings_.resize(mark.source + 1);
  Ring& ring = rings_[mark.source];
  if (ring.chunks.empty()) {
    // Filled once, so that all the memory is taken from the start.
    ring.chunks.assign(bytes_per_source_ / chunk_size + 1, Bytes(chunk_size));
    for (Bytes& chunk : ring.chunks) chunk.clear();
  }
  if (ring.chunks[ring.current].size() + sizeof mark + record.size() > chunk_size) {
    ring.current = (ring.current + 1) % ring.chunks.size();
    forget(ring.chunks[ring.current]);
  }
  append_kernel_entry(ring.chunks[ring.current], mark, record);
}

void KernelHistory::forget(Bytes& chunk) {
  for_each_in(chunk, [&](const KernelMark& mark, ByteView record) {
    if (!is_event_(record)) return;
    const trace::RecordFrame frame = trace::frame_of(record);
    overwritten.add(1, frame.ticks);
    if (mark.is_written) return;
    overwritten_unwritten.add(1, frame.ticks);
    unwritten_by_schema[frame.schema]++;
  });
  chunk.clear();
}

void KernelHistory::clear() {
  for (Ring& ring : rings_) {
    for (Bytes& chunk : ring.chunks) forget(chunk);
  }
}

void KernelHistory::for_each(const Visit& visit) {
  for (Ring& ring : rings_) {
    for (size_t step = 1; step <= ring.chunks.size(); step++)
      for_each_in(ring.chunks[(ring.current + step) % ring.chunks.size()], visit);
  }
}

}  // namespace weft::recording::flight

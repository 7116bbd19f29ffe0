#include "recording/collector/thread_merger.h"

#include <algorithm>

#include "trace/records.h"

namespace weft::recording {
namespace {

using layout::RecordOrder;

// Some milliseconds. No conversion is that far off, so a stamp that says so was read from a spoilt ring.
constexpr uint64_t kMostTicksCorrected = 1 << 24;
// How far a stamp is looked for, behind events that have none.
constexpr size_t kLookAhead = 8;

}  // namespace

template <typename Mark>
void ThreadMerger::Queue<Mark>::push(ByteView record, uint64_t ticks, const Mark& mark) {
  entries.push_back({ticks, static_cast<uint32_t>(record.size()), mark});
  append(bytes, record);
}

template <typename Mark>
void ThreadMerger::Queue<Mark>::move_front_to(Bytes& out, uint64_t ticks) {
  const size_t size = entries[next++].size;
  append(out, ByteView(bytes).subspan(offset, size));
  std::memcpy(out.data() + out.size() - size + offsetof(RecordHeader, ticks), &ticks, sizeof ticks);
  offset += size;
}

template <typename Mark>
void ThreadMerger::Queue<Mark>::drop_taken() {
  if (next < entries.size() / 2) return;
  entries.erase(entries.begin(), entries.begin() + static_cast<ptrdiff_t>(std::exchange(next, 0)));
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(std::exchange(offset, 0)));
}

void ThreadMerger::add_user(ThreadId thread, trace::AddressSpaceId space, ByteView records,
                            layout::RingPlace place) {
  UserQueue& queue = threads_[thread].user;
  while (const std::optional<trace::RecordFrame> frame = trace::first_record(records)) {
    queue.push(records.first(frame->size), frame->ticks, {place, space});
    records = records.subspan(frame->size);
    place.offset += frame->size;
    held_bytes_ += frame->size;
  }
}

void ThreadMerger::add_kernel(ThreadId thread, size_t source, ByteView record, uint64_t ticks,
                              const layout::RingStamp& stamp) {
  std::vector<KernelQueue>& queues = threads_[thread].kernel;
  if (source >= queues.size()) queues.resize(source + 1);
  queues[source].push(record, ticks, stamp);
  held_bytes_ += record.size();
}

ThreadMerger::KernelQueue* ThreadMerger::next_source(Thread& thread) {
  KernelQueue* earliest = nullptr;
  for (KernelQueue& queue : thread.kernel) {
    if (queue.front() == nullptr) continue;
    if (earliest == nullptr || queue.front()->ticks < earliest->front()->ticks) earliest = &queue;
  }
  return earliest;
}

bool ThreadMerger::comes_first(const UserQueue::Entry& record, const KernelQueue& kernel) {
  const size_t end = std::min(kernel.entries.size(), kernel.next + kLookAhead);
  for (size_t index = kernel.next; index < end; index++) {
    const KernelQueue::Entry& event = kernel.entries[index];
    const RecordOrder order = layout::order_of(record.mark.place, event.mark);
    if (order == RecordOrder::unknown) continue;
    if (order == RecordOrder::after) return event.ticks > record.ticks + kMostTicksCorrected;
    if (index == kernel.next) return record.ticks <= event.ticks + kMostTicksCorrected;
    break;
  }
  return record.ticks <= kernel.front()->ticks;
}

void ThreadMerger::take_from(ThreadId id, Thread& thread, uint64_t until, std::vector<Batch>& batches) const {
  Batch batch{id};
  bool has_user_record = false;
  for (uint64_t latest = floor_;;) {
    const UserQueue::Entry* record = thread.user.front();
    KernelQueue* kernel = next_source(thread);
    if (record == nullptr && kernel == nullptr) break;
    const uint64_t record_ticks = record != nullptr ? record->ticks : UINT64_MAX;
    const bool is_user = kernel == nullptr || (record != nullptr && comes_first(*record, *kernel));
    const uint64_t ticks = is_user ? record_ticks : std::min(kernel->front()->ticks, record_ticks);
    if (ticks > until) break;
    latest = std::max(latest, ticks);
    if (!is_user) {
      kernel->move_front_to(batch.records, latest);
      continue;
    }
    if (std::exchange(has_user_record, true) && record->mark.space != batch.space) {
      batches.push_back(std::exchange(batch, {id}));
    }
    batch.space = record->mark.space;
    thread.user.move_front_to(batch.records, latest);
  }
  if (!batch.records.empty()) batches.push_back(std::move(batch));
}

std::vector<ThreadMerger::Batch> ThreadMerger::take_until(uint64_t ticks) {
  std::vector<Batch> batches;
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    Thread& thread = entry->second;
    take_from(entry->first, thread, ticks, batches);
    thread.user.drop_taken();
    for (KernelQueue& queue : thread.kernel) queue.drop_taken();
    const bool is_empty = thread.user.front() == nullptr && next_source(thread) == nullptr;
    entry = is_empty ? threads_.erase(entry) : std::next(entry);
  }
  for (const Batch& batch : batches) held_bytes_ -= batch.records.size();
  floor_ = std::max(floor_, ticks);
  return batches;
}

}  // namespace weft::recording

// A thread's ring cannot move while the thread is in the kernel. So where it stood tells exactly which of the
// thread's own records came before a kernel event.
#pragma once

#include <cstdint>

namespace weft::layout {

// RingState's `head` and `begun`, as the kernel found them.
struct RingStamp {
  uint32_t slot = 0;  // see slot_tag; 0 if there is no stamp
  uint32_t head = 0;
  uint32_t is_writing = 0;
  uint32_t begun = 0;
};

// Where a record was in its ring.
struct RingPlace {
  uint32_t slot = 0;
  uint32_t block = 0;  // its number
  uint32_t block_begin = 0;
  uint32_t offset = 0;
};

// Tells the slots apart that a thread has before and after an exec.
constexpr uint32_t slot_tag(uint64_t address) { return static_cast<uint32_t>(address >> 12) | 1U << 31; }

enum class RecordOrder : uint8_t { before, after, unknown };

// When the record was made, seen from the stamp.
constexpr RecordOrder order_of(const RingPlace& record, const RingStamp& stamp) {
  if (stamp.slot == 0 || stamp.slot != record.slot) return RecordOrder::unknown;
  const auto blocks_ahead = static_cast<int32_t>(record.block + 1 - stamp.begun);
  if (blocks_ahead != 0) return blocks_ahead < 0 ? RecordOrder::before : RecordOrder::after;
  // The head moves to the next block just before that is counted, and the next may be lower in memory.
  if (stamp.head < record.block_begin || stamp.head > record.offset) return RecordOrder::before;
  // The event came in the middle of this very record.
  if (stamp.head == record.offset && stamp.is_writing != 0) return RecordOrder::unknown;
  return RecordOrder::after;
}

}  // namespace weft::layout

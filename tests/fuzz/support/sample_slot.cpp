#include "support/sample_slot.h"

#include <algorithm>

#include "layout/call_area.h"
#include "layout/lock_tables.h"
#include "layout/slot_layout.h"

namespace weft::fuzz {
namespace {

using layout::SlotHead;

template <typename T>
T& part_at(std::span<uint8_t> slot, size_t offset = 0) {
  return *reinterpret_cast<T*>(&slot[offset]);
}

// Returns where they end.
uint32_t put_bytes(std::span<uint8_t> slot, uint32_t offset, ByteView bytes) {
  std::ranges::copy(bytes, &slot[offset]);
  return offset + static_cast<uint32_t>(bytes.size());
}

}  // namespace

void fill_ring(std::span<uint8_t> slot, const layout::SlotGeometry& geometry, std::span<const Bytes> events) {
  constexpr uint32_t kBlocks = 3;
  const layout::SlotMap map(geometry);
  auto& head = part_at<SlotHead>(slot);
  for (uint32_t block = 0; block < kBlocks; block++) {
    const uint32_t begin = map.blocks + block * map.block_size;
    uint32_t end = begin;
    for (const Bytes& record : events) end = put_bytes(slot, end, record);
    const uint32_t closed_at = block + 1 < kBlocks ? end : 0;
    if (geometry.overwrites) {
      part_at<layout::FlightBlock>(slot, map.block_log + block * sizeof(layout::FlightBlock)) = {
          block + 1, block * events.size(), 1, closed_at};
    } else {
      part_at<layout::BlockEntry>(slot, map.block_log + block * sizeof(layout::BlockEntry)) = {begin,
                                                                                               closed_at};
    }
    head.ring.head = end;
  }
  head.ring.begun = kBlocks;
  head.flight.records = kBlocks * events.size();
}

void fill_tables(std::span<uint8_t> slot, const layout::SlotGeometry& geometry,
                 const layout::TableSpace& tables, std::span<const ir::AggregateUpdate> updates) {
  const uint32_t arena = layout::SlotMap(geometry).key_arena;
  uint32_t& used = part_at<SlotHead>(slot).key_arena_used;
  for (const ir::AggregateUpdate& update : updates) {
    const layout::TablePlace& table = *tables.find(update.schema);
    const uint32_t row = table.keyed ? put_bytes(slot, arena + used, update.key) : table.offset;
    part_at<layout::Totals>(slot, row) = {1, update.value};
    if (table.keyed) used = row + layout::row_size(table.histogram) - arena;
  }
}

void fill_call_frames(std::span<uint8_t> slot, const layout::SlotGeometry& geometry) {
  using layout::FrameNode;
  const layout::SlotMap map(geometry);
  part_at<uint32_t>(slot, map.frame_buckets) = layout::kFirstFrame + sizeof(FrameNode);
  part_at<std::array<FrameNode, 2>>(slot, map.frame_pool + layout::kFirstFrame) = {
      {{.frame = 1, .handler = 1}, {.next = layout::kFirstFrame, .frame = 1}}};
  part_at<SlotHead>(slot).frames.used = 2 * sizeof(FrameNode);
}

void fill_call_area(std::span<uint8_t> area) {
  auto& calls = part_at<layout::CallArea>(area);
  calls.arcs[1] = {.caller = layout::kNoCaller, .callee = 1, .calls = 1, .self = 900, .total = -5};
  calls.arcs[2] = {.caller = 1, .callee = 2, .calls = 30, .self = 4000, .total = 4000};
  calls.arcs[3] = {.caller = layout::kCallerNotKept, .callee = 2, .calls = 2, .self = 70, .total = 70};
  calls.state.last_arc = 3 * sizeof(layout::ArcCounters);
}

void fill_lock_tables(std::span<uint8_t> area, uint64_t lock, uint64_t site) {
  auto& locks = part_at<layout::ThreadLocks>(area);
  constexpr uint32_t kHold = layout::kFirstLockPlace;
  constexpr uint32_t kRow = kHold + sizeof(layout::LockHold);
  constexpr uint32_t kOtherRow = kRow + sizeof(layout::LockRow);
  part_at<layout::LockHold>(locks.arena, kHold) = {{.lock = lock, .link = kRow}, 100, 1};
  part_at<layout::LockRow>(locks.arena, kRow) = {{lock, site, 0, kHold}, {5, 4, 900, 300, 2, 80, 50}};
  part_at<layout::LockRow>(locks.arena, kOtherRow) = {{lock, layout::kUnseenHolder, 0, kHold},
                                                      {.blocked_others = 2}};
  locks.used = kOtherRow + sizeof(layout::LockRow) - layout::kFirstLockPlace;
  locks.call = {.stack_pointer = 8, .lock = lock, .began = 200, .row = kRow};
}

}  // namespace weft::fuzz

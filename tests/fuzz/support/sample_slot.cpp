#include "support/sample_slot.h"

#include <algorithm>

#include "features/calls/call_area.h"
#include "features/locks/lock_area.h"
#include "layout/slot_layout.h"

namespace weft::fuzz {
namespace {

using layout::Slot;
using layout::SlotHead;

// The pages of the pool that the samples have.
enum SamplePage : uint8_t { kBlockPage, kKeyPage, kFramePage, kInstrumentPage };

uint32_t place_of(const Slot& slot, SamplePage page) {
  return slot.as<SlotHead>().pool + (1 + page) * static_cast<uint32_t>(kPageSize);
}

// Returns where they end.
uint32_t put_bytes(const Slot& slot, uint32_t place, ByteView bytes) {
  std::ranges::copy(bytes, slot.at(place, bytes.size()).begin());
  return place + static_cast<uint32_t>(bytes.size());
}

// Returns the place of the first entry.
uint32_t make_heap(const Slot& slot, layout::Heap& heap, SamplePage page, size_t bytes) {
  const uint32_t chunk = place_of(slot, page);
  const uint32_t first = chunk + uint32_t{sizeof(layout::Chunk)};
  heap = {chunk, chunk, 1};
  *slot.find<layout::Chunk>(chunk) = {0, first + static_cast<uint32_t>(bytes), chunk + uint32_t{kPageSize}};
  return first;
}

}  // namespace

void fill_ring(const Slot& slot, const layout::SlotGeometry& geometry, std::span<const Bytes> events) {
  constexpr uint32_t kBlocks = 3;
  const layout::SlotMap map(geometry);
  auto& head = slot.as<SlotHead>();
  for (uint32_t block = 0; block < kBlocks; block++) {
    const uint32_t begin =
        block == 1 ? place_of(slot, kBlockPage) : map.own_blocks + block * layout::kOwnBlockSize;
    uint32_t end = begin;
    for (const Bytes& record : events) end = put_bytes(slot, end, record);
    const uint32_t closed_at = block + 1 < kBlocks ? end : 0;
    if (geometry.overwrites) {
      *slot.find<layout::FlightBlock>(map.block_log + block * sizeof(layout::FlightBlock)) = {
          block + 1, block * events.size(), 1, closed_at, 0, begin};
    } else {
      *slot.find<layout::BlockEntry>(map.block_log + block * sizeof(layout::BlockEntry)) = {begin, closed_at};
    }
    head.ring.head = end;
  }
  head.ring.begun = kBlocks;
  head.flight.records = kBlocks * events.size();
}

void fill_tables(const Slot& slot, const layout::TableSpace& tables,
                 std::span<const ir::AggregateUpdate> updates) {
  make_heap(slot, slot.as<SlotHead>().key_arena, kKeyPage, 0);
  uint32_t& end = slot.find<layout::Chunk>(place_of(slot, kKeyPage))->end;
  for (const ir::AggregateUpdate& update : updates) {
    const layout::TablePlace& table = *tables.find(update.schema);
    const uint32_t row =
        table.keyed ? put_bytes(slot, end, update.key) : uint32_t{offsetof(SlotHead, totals)} + table.offset;
    *slot.find<layout::Totals>(row) = {1, update.value};
    if (table.keyed) end = row + layout::row_size(table.kind);
  }
}

void fill_call_frames(const Slot& slot) {
  using Nodes = std::array<layout::FrameNode, 2>;
  layout::FrameState& state = slot.as<SlotHead>().frames;
  const uint32_t first = make_heap(slot, state.nodes, kFramePage, sizeof(Nodes));
  const uint32_t name = first - uint32_t{offsetof(SlotHead, special_frames)};
  state.index.first_bucket = name + uint32_t{sizeof(layout::FrameNode)};
  *slot.find<Nodes>(first) = {{{.frame = 1, .handler = 1}, {.next = name, .frame = 1}}};
}

void fill_call_area(const Slot& slot, uint32_t area) {
  using Arcs = std::array<layout::ArcCounters, 3>;
  layout::Heap& heap = slot.find<layout::CallArea>(area)->state.arcs.heap;
  *slot.find<Arcs>(make_heap(slot, heap, kInstrumentPage, sizeof(Arcs))) = {
      {{.caller = layout::kNoCaller, .callee = 1, .calls = 1, .self = 900, .total = -5},
       {.caller = 1, .callee = 2, .calls = 30, .self = 4000, .total = 4000},
       {.caller = layout::kCallerNotKept, .callee = 2, .calls = 2, .self = 70, .total = 70}}};
}

void fill_lock_tables(const Slot& slot, uint32_t area, uint64_t lock, uint64_t site) {
  auto& locks = *slot.find<layout::ThreadLocks>(area);
  const uint32_t base = area + uint32_t{offsetof(layout::ThreadLocks, no_row)};
  locks.used = sizeof(layout::LockHold) + 2 * sizeof(layout::LockRow);
  const uint32_t hold = make_heap(slot, locks.arena, kInstrumentPage, locks.used) - base;
  const uint32_t row = hold + uint32_t{sizeof(layout::LockHold)};
  *slot.find<layout::LockHold>(base + hold) = {{.lock = lock, .link = row}, 100, 1};
  *slot.find<std::array<layout::LockRow, 2>>(base + row) = {
      {{{lock, site, 0, hold}, {5, 4, 900, 300, 2, 80, 50}},
       {{lock, layout::kUnseenHolder, 0, hold}, {.blocked_others = 2}}}};
  locks.call = {.stack_pointer = 8, .lock = lock, .began = 200, .row = row};
}

}  // namespace weft::fuzz

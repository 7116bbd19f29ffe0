// The inside of a thread's slot, for generated code and the slot's readers. A place in a slot is its offset
// from the start, which fits in 32 bits. All zeros is the empty state of everything here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/record.h"
#include "layout/slot_readers.h"
#include "layout/thread_slot.h"

namespace weft::layout {

// Blocks are numbered as they are begun. Entry N of the block log, modulo its size, describes block N.
struct BlockEntry {
  uint32_t begin;
  uint32_t end;  // 0 until the writer has left the block
};

// The reader reads `head` and `begun` and writes `read`. Each side's words have a cache line of their own,
// so that polling never delays a load of the writer's.
struct RingState {
  uint32_t cursor;
  uint32_t limit;           // the end of the current block
  uint32_t reclaimed;       // blocks below this number have given their memory to later ones
  uint32_t touched;         // how many blocks' memory has been used
  uint64_t earliest_ticks;  // that the thread's next time stamp may have

  // The low half is the end of the published records. The high half is not zero from just before a time
  // stamp is taken until its record is published.
  alignas(64) uint64_t head;
  uint32_t begun;

  alignas(64) uint32_t read;  // blocks below this number are free
  uint32_t abandoned;         // the reader has given up, so nobody must wait for it
};

// A ring that overwrites has one of these for each block of memory, in place of the block log.
struct FlightBlock {
  uint64_t number;  // from 1; 0 while the rest is changing
  uint64_t records_before;
  uint64_t closed_ticks;
  uint32_t end;  // 0 until the writer has left the block
  uint32_t marks_before;
};

// Of a ring that overwrites. Positions count blocks from the start of a bank.
struct FlightState {
  uint64_t records;
  uint64_t blocks;
  uint64_t seen_freeze;
  uint32_t bank;  // the first block of the one in use
  uint32_t position;
  uint32_t other_position;
  uint32_t kept_position;  // where the bank was left last time
  uint64_t triggered_at;   // what this thread last tried to make SharedHeader::freeze
  uint32_t trigger_probe;
  uint32_t marks;  // the records that follow an event, and do not count as one
  uint64_t skipped_triggers;
};

// With wait_when_full, the hit that fills the ring goes on in this much more.
constexpr uint32_t kRingReserve = 1 << 20;

// An aggregation's row. That of a histogram is just its kHistogramBuckets counts.
struct Totals {
  uint64_t count;
  uint64_t value;
};

constexpr uint32_t row_size(bool histogram) {
  return histogram ? kHistogramBuckets * sizeof(uint64_t) : sizeof(Totals);
}

// What a keyed aggregation has at its TablePlace.
struct KeyedUse {
  uint64_t dropped;
  uint64_t arena_bytes;
};

// An entry of the arena is a key, with this in place of its ticks, and then the key's row.
struct KeyLink {
  uint32_t next;
  uint32_t unused;
};

constexpr uint32_t kTotalsSize = 3 << 19;
constexpr uint32_t kKeyIndexBits = 16;
constexpr uint32_t kMaxKeyChain = 64;
constexpr uint32_t kKeyArenaSize = 8 << 20;
// Once the arena is this full, it only serves aggregations that have less than their assured share.
constexpr uint32_t kKeyArenaCommon = 6 << 20;
constexpr uint32_t kAssuredKeyBytes = 64 << 10;

// One probe's view of one call. Nodes are named by their offset in the pool.
struct FrameNode {
  uint32_t next;  // in its bucket, or in the free list
  uint32_t frame;
  uint64_t key;  // where the call's return address is stored
  uint64_t return_address;
  uint64_t handler;  // not zero while a tail call leaves the frame pending
  uint64_t ticks;
  uint32_t saved;        // a bit for each entry slot, kEntryTimeSaved, and the kFrame flags
  uint16_t rank;         // of the pending frames of a key, the highest completes first
  uint16_t probe;        // that counts it if it is unwound
  uint32_t outer;        // the node that was FrameState::top before
  uint32_t fingerprint;  // of the caller's registers, which the call must keep; 0 if it is not taken
  std::array<uint64_t, 1> values;
};

constexpr uint32_t kEntryTimeSaved = 1U << 16;
constexpr uint32_t kFrameOpen = 1U << 17;     // its call will be seen to end, and has not yet
constexpr uint32_t kFrameUnwound = 1U << 18;  // and counted so
// It took the place of an open call that looked the same. Coroutines that copy their stacks do that, so whose
// return comes next is not known.
constexpr uint32_t kFrameContested = 1U << 19;
constexpr uint32_t kFrameHasUnwindHandler = 1U << 20;
// The open node whose place it takes has not been abandoned: its call has returned on another thread.
constexpr uint32_t kFrameFollowsReturn = 1U << 21;
// Places in the second pool, for a node with that flag.
constexpr uint32_t kUnwindHandlerValue = 0;
constexpr uint32_t kUnwindRbxValue = 14;
constexpr uint32_t kUnwindRbpValue = 15;
// Entry slots that do not fit in a node are at twice its offset in a second pool, which few probes touch.
constexpr uint32_t kFrameValuesScale = 2;
constexpr uint32_t kUnseenFrame = 0;                     // has nothing saved
constexpr uint32_t kDiscardedFrame = sizeof(FrameNode);  // is written when there is no room, and never read
constexpr uint32_t kFirstFrame = 2 * sizeof(FrameNode);
constexpr uint32_t kFramePoolSize = (1 << 17) * sizeof(FrameNode);
constexpr uint32_t kFrameBucketBits = 17;
constexpr uint32_t kMaxFrameChain = 128;
constexpr uint32_t kMaxTailChain = 32;

struct FrameState {
  uint32_t current;  // the node that the running program uses
  uint32_t free;
  uint32_t used;     // bytes of the pool, from kFirstFrame
  uint32_t victim;   // where eviction goes on, from kFirstFrame
  uint32_t pending;  // how many nodes are
  uint32_t top;      // the innermost open node
};

enum class TailExit : uint8_t { not_taken, probed, unprobed };

constexpr uint32_t kIsUnwinding = 2;

// What a body hands to return handlers. They find the program's other registers in place.
struct HandlerCall {
  std::array<uint64_t, 3> scratch_registers;  // rax, rcx, rdx
  uint64_t key;
  uint64_t flags;
  uint64_t has_result;  // 0, 1 or kIsUnwinding
  uint64_t unwound_from;
  uint64_t unwound_size;
  // For the node that is looked for or opened.
  uint64_t node_start;  // its `saved`, `rank` and `probe`
  uint32_t fingerprint;
  uint64_t handler;
  uint64_t return_site;
  uint32_t rank;
  uint32_t rounds_left;
  TailExit exit;
  uint8_t paused;
};

constexpr uint32_t kSpillSlots = 1024;

// Holds nothing from one hit to the next.
struct Scratch {
  uint64_t now;   // the hit's ticks, or 0 if nothing has asked yet
  uint32_t tail;  // the end of the record that is being written
  uint32_t saved_mxcsr;
  uint64_t transfer;
  std::array<std::array<uint64_t, 2>, 2> saved_vectors;
  uint64_t unwind_rsp;
  uint64_t unwind_rbp;
  uint64_t unwind_rbx;
  HandlerCall call;
  alignas(64) std::array<uint8_t, kMaxRecordSize + kRecordAlignment> key;
  std::array<uint8_t, row_size(true)> discarded_row;
  std::array<uint64_t, kSpillSlots> spills;
  alignas(16) std::array<uint8_t, 512> fxsave_image;
};

// The part that every slot has.
struct SlotHead {
  ThreadState thread;
  uint32_t key_arena_used;
  FrameState frames;
  RingState ring;
  FlightState flight;
  Scratch scratch;
  std::array<ProbeCounters, kMaxProbes + 1> probes;
  alignas(64) std::array<uint8_t, kTotalsSize> totals;
};

// Where the parts are that depend on the geometry.
struct SlotMap {
  explicit SlotMap(const SlotGeometry& geometry);

  uint32_t instrument = 0;
  uint32_t key_index = 0;
  uint32_t key_arena = 0;
  uint32_t frame_buckets = 0;
  uint32_t frame_pool = 0;
  uint32_t frame_values = 0;
  uint32_t block_log = 0;
  uint32_t block_log_entries = 0;  // a power of two
  uint32_t blocks = 0;
  uint32_t block_size = 0;
  uint32_t block_count = 0;
  uint32_t block_count_with_reserve = 0;
  uint32_t bank_blocks = 0;  // of a ring that overwrites
  uint32_t size = 0;
};

// Reads a word that the other side may be writing.
template <typename Word>
Word load_shared(std::span<const uint8_t> slot, size_t offset) {
  return __atomic_load_n(reinterpret_cast<const Word*>(slot.data() + offset), __ATOMIC_ACQUIRE);
}

}  // namespace weft::layout

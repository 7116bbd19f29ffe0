// The inside of a thread's slot, for generated code and the slot's readers. A place, in the slot or in the
// pool, is its offset from the slot's start, which fits in 32 bits. All zeros is the empty state of
// everything here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/map_entry.h"
#include "base/record.h"
#include "layout/heap.h"
#include "layout/slot_readers.h"
#include "layout/thread_slot.h"

namespace weft::layout {

// Blocks are numbered as they are begun. Entry N of the block log, modulo its size, describes block N.
struct BlockEntry {
  uint32_t begin;
  uint32_t end;  // 0 until the writer has left the block
};

// A ring has these small blocks in its slot, whatever other threads do. The rest come from the pool, and go
// back when they have been read.
constexpr uint32_t kOwnBlocks = 4;
constexpr uint32_t kOwnBlockSize = kMaxRecordSize;

// The reader reads `head` and `begun` and writes `read`. Each side's words have a cache line of their own,
// so that polling never delays a load of the writer's.
struct RingState {
  uint32_t cursor;
  uint32_t limit;           // the end of the current block
  uint32_t next_own;        // they are used in turn
  uint32_t is_starved;      // the pool had no block, so the thread waits until its own are free
  uint64_t earliest_ticks;  // that the thread's next time stamp may have
  std::array<uint32_t, kOwnBlocks> own_until;  // each is free once `read` is at least this

  // The low half is the end of the published records. The high half is not zero from just before a time
  // stamp is taken until its record is published.
  alignas(64) uint64_t head;
  uint32_t begun;

  alignas(64) uint32_t read;  // blocks below this number are free
  uint32_t abandoned;         // the reader has given up, so nobody must wait for it
};

// A ring that overwrites has one of these for each position in its banks, in place of the block log.
struct FlightBlock {
  uint64_t number;  // from 1; 0 while the rest is changing
  uint64_t records_before;
  uint64_t closed_ticks;
  uint32_t end;  // 0 until the writer has left the block
  uint32_t marks_before;
  uint32_t begin;  // 0 while it has no memory
  uint32_t unused;
};

// Where the slot's own blocks are in each bank.
constexpr uint32_t kFirstOwnPosition = 1;
constexpr uint32_t kOwnBlocksOfBank = kOwnBlocks / 2;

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
  uint32_t pages;  // of the pool
};

// With wait_when_full, the hit that fills the ring goes on in this much more, or in its own blocks.
constexpr uint32_t kRingReserve = 1 << 20;

// An aggregation's row.
struct Totals {
  uint64_t count;
  uint64_t value;
};

struct HistogramRow {
  uint64_t buckets[kHistogramBuckets];
  uint64_t sum;
};

constexpr bool has_histogram(RowKind kind) { return bucket_count(kind) == kHistogramBuckets; }

// A wide total's upper half follows its Totals.
constexpr uint32_t row_size(RowKind kind) {
  return static_cast<uint32_t>(has_histogram(kind) ? sizeof(HistogramRow)
                                                   : sizeof(Totals) + 8 * bucket_count(kind));
}

// What a keyed aggregation has at its TablePlace.
struct KeyedUse {
  uint64_t dropped;
  uint64_t arena_bytes;
};

// Quantiles without `by` have these after it, so that a hit need not search.
struct CachedRow {
  uint32_t group;  // plus 1
  uint32_t row;
};

constexpr uint32_t kCachedRows = 64;

constexpr uint32_t size_in_totals(bool keyed, RowKind kind) {
  if (!keyed) return row_size(kind);
  return sizeof(KeyedUse) + (kind == RowKind::quantiles ? kCachedRows * sizeof(CachedRow) : 0);
}

// An entry of the arena is a key, with this in place of its ticks, and then the key's row.
struct KeyLink {
  uint32_t next;
  uint32_t hash;
};

// A thread's tallies are its ProbeCounters, and then the totals of its aggregations. The start of each
// is in the slot, and other pages come from the pool when they are first needed.
constexpr uint32_t kCountersStride = 64;
static_assert(sizeof(ProbeCounters) <= kCountersStride);
constexpr uint32_t kCountersSize = round_up((kMaxProbes + 1) * uint64_t{kCountersStride}, kPageSize);
constexpr uint32_t kTotalsSize = 3 << 19;
constexpr uint32_t kProbesInSlot = kPageSize / kCountersStride;

constexpr uint32_t kKeyIndexBits = 16;
constexpr uint32_t kMaxKeyChain = 64;
constexpr uint32_t kKeyArenaSize = 8 << 20;
// Once the arena is this full, it only serves aggregations that have less than their assured share.
constexpr uint32_t kKeyArenaCommon = 6 << 20;
constexpr uint32_t kAssuredKeyBytes = 64 << 10;

// One probe's view of one call. Nodes are named by their distance from SlotHead::special_frames.
struct alignas(64) FrameNode {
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
  std::array<uint64_t, 16> more_values;  // beyond the first cache line, which is all that most probes touch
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
// Places in `more_values`, for a node with that flag.
constexpr uint32_t kUnwindHandlerValue = 0;
constexpr uint32_t kUnwindRbxValue = 14;
constexpr uint32_t kUnwindRbpValue = 15;
constexpr uint32_t kUnseenFrame = 0;                     // has nothing saved
constexpr uint32_t kDiscardedFrame = sizeof(FrameNode);  // is written when there is no room, and never read
constexpr uint32_t kMaxFrames = (1 << 17) - 2;
constexpr uint32_t kFramePageMultiplier = 0x9e3779b1;
constexpr uint32_t kFrameBucketBits = 17;
constexpr uint32_t kMaxFrameChain = 128;
constexpr uint32_t kMaxTailChain = 32;

struct FrameState {
  uint32_t current;  // the node that the running program uses
  uint32_t free;
  uint32_t pending;  // how many nodes are
  uint32_t top;      // the innermost open node
  Index index;
  Heap nodes;
  // The places at which eviction goes on.
  uint32_t victim_chunk;
  uint32_t victim;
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
constexpr uint32_t kTextBuffers = 3;
constexpr uint32_t kLocals = 96;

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
  uint8_t unwind_misses;
  HandlerCall call;
  alignas(64) std::array<uint8_t, kMaxRecordSize + kRecordAlignment> key;
  std::array<uint8_t, sizeof(HistogramRow)> discarded_row;
  std::array<uint64_t, kSpillSlots> spills;
  alignas(16) std::array<uint8_t, 512> fxsave_image;
  uint32_t saved_tail;
  uint32_t key_size;  // of the entry, if it has texts
  uint32_t entry_size;
  alignas(8) std::array<uint8_t, size_t{kTextBuffers} * kTextBufferSize> texts;
  std::array<uint8_t, kMaxEntrySize + 16> entry;
};

// While weft's output blocks, the slots of ended threads stay unread. Once they are many, new threads take
// turns in slots that only add up totals.
enum class StandIn : uint8_t {
  no,
  yes,
  waits,  // with wait_when_full: its thread has an event, and goes on when the slot is its own
};

// The part that every slot has.
struct SlotHead {
  ThreadState thread;
  uint32_t pool;      // its place
  uint8_t has_pages;  // it has had some of the pool's
  StandIn stand_in;
  uint32_t key_arena_used;
  Index key_index;
  Heap key_arena;
  FrameState frames;
  RingState ring;
  FlightState flight;
  uint64_t untallied;  // how often a tally found no page
  std::array<uint64_t, kLocals> locals;
  std::array<uint32_t, (kCountersSize + kTotalsSize) / kPageSize> tally_pages;  // their places
  std::array<FrameNode, 2> special_frames;
  Scratch scratch;
  alignas(64) std::array<uint8_t, kPageSize> counters;
  std::array<uint8_t, kPageSize> totals;  // and the rest of SlotGeometry::totals_in_slot
};

// Where the parts are that depend on the geometry.
struct SlotMap {
  explicit SlotMap(const SlotGeometry& geometry);

  uint32_t instrument = 0;
  uint32_t block_log = 0;
  uint32_t block_log_entries = 0;  // a power of two
  uint32_t own_blocks = 0;
  uint32_t block_size = 0;  // of those from the pool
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

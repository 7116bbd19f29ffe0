// What `weft calls` keeps in each thread's slot. All zeros is its empty state. Frames and arcs are named by
// their distances from the arrays in CallArea, and functions by ids from 1.
#pragma once

#include <array>
#include <cstdint>

#include "layout/heap.h"

namespace weft::layout {

constexpr uint32_t kMaxCalledFunctions = 1 << 18;
constexpr uint32_t kNoCaller = 0;
constexpr uint32_t kCallerNotKept = UINT32_MAX;

// Ticks. Starting it subtracts the thread's clock and stopping it adds the clock, so it is negative exactly
// while it runs, and one load tells a reader all. The thread's clock leaves out ThreadState::held_ticks.
using Stopwatch = int64_t;

// All calls of one function from another. Arc 0 stands for no function.
struct ArcCounters {
  uint32_t caller;
  uint32_t callee;
  uint32_t next;     // in its bucket
  uint32_t counter;  // the callee's first arc
  uint64_t calls;
  Stopwatch self;
  Stopwatch total;     // runs during the callee's outermost call only
  int32_t open_calls;  // in that arc: minus the number of the callee's, on the stack that is in use
  uint32_t unused;
};

// An open call. Frames stay linked when they are not in use, so a stack grows only the first time.
struct ShadowFrame {
  enum Flag : uint32_t {
    kLeft = 1,     // by a tail call, and it ends with that call
    kChained = 2,  // entered by such a tail call, so its parent has the same key
    kForeign = 4,  // the first on a signal stack
    kSeeded = 8,   // it was open when the probes went in
  };

  uint64_t key;  // where the call's return address is stored
  uint32_t arc;
  uint32_t flags;
  uint32_t parent;
  uint32_t child;
  uint64_t return_address;  // with kLeft
  uint64_t started;         // with a timeline
};

// The bottom of each stack, in the place of a frame. There is a stack for each fiber.
struct ShadowRoot {
  uint64_t key;  // above all others while the stack is in use; else that of the call that switched away
  uint32_t arc;  // 0
  uint32_t flags;
  uint32_t next;  // in its bucket, or among the free ones
  uint32_t child;
  uint64_t return_address;  // of the call that switched away
  uint32_t top;             // CallState's, meanwhile
  uint32_t foreign;
};

static_assert(sizeof(ShadowRoot) == sizeof(ShadowFrame));

struct SeedFrame {
  uint64_t key;
  uint64_t function;
};

// Before its first work, a thread asks which calls are open. It is at an entry or at an exit.
struct Seeding {
  uint64_t key;  // not 0 once it has asked
  uint64_t rbp;
  uint64_t rbx;
  uint64_t clock;     // when it asked; in the answer, when the open calls count as begun
  uint32_t function;  // the one that is about to exit, or 0
  uint32_t count;     // of the answer's frames, innermost first
  uint32_t seeds;     // their place
};

struct ArcTable {
  Index index;
  Heap heap;
};

struct CallState {
  uint32_t top;  // 0 until the first hit
  uint32_t root;
  uint32_t foreign;  // the lowest frame with kForeign, or 0
  uint32_t parked;   // how many stacks are switched out
  uint32_t free_roots;
  uint32_t frame_count;
  ArcTable arcs;
  // Those from kCallerNotKept. Each callee has one from its first call on, which leads to its `counter`.
  ArcTable callees;
  Index parked_index;
  Heap frame_heap;
  uint64_t unwound;
  uint64_t entry_not_seen;
  uint64_t cut_at_tail_call;
  uint64_t too_deep;
  Seeding seeding;
};

// Past this, calls from new callers go to one arc for each callee, with kCallerNotKept.
constexpr uint32_t kMaxArcs = 1 << 18;
constexpr uint32_t kMaxShadowFrames = 1 << 19;
constexpr uint32_t kMaxSeedFrames = 1 << 16;
constexpr uint32_t kArcBucketBits = 16;
constexpr uint32_t kParkedBucketBits = 14;
// Counts the calls for whose function there was no memory.
constexpr uint32_t kDiscardedArc = sizeof(ArcCounters);

struct CallArea {
  CallState state;
  std::array<ArcCounters, 2> arcs;    // none, and kDiscardedArc
  std::array<ShadowFrame, 2> frames;  // none, and the first root
  std::array<SeedFrame, 64> seeds;    // if there are more, they are in the pool
};

// A finished call in the ring, behind its RecordHeader. Its schema is the function's id.
constexpr uint16_t kCallDurationOffset = 16;
constexpr uint16_t kCallRecordSize = 24;

}  // namespace weft::layout

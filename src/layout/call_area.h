// What `weft calls` keeps in each thread's slot. All zeros is its empty state. Frames and arcs are named by
// their offsets in their arrays, and functions by ids from 1.
#pragma once

#include <array>
#include <cstdint>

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
  uint32_t next;  // in its bucket
  uint32_t unused;
  uint64_t calls;
  Stopwatch self;
  Stopwatch total;  // runs during the callee's outermost call only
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
};

struct CallState {
  uint32_t top;  // 0 until the first hit
  uint32_t root;
  uint32_t foreign;  // the lowest frame with kForeign, or 0
  uint32_t parked;   // how many stacks are switched out
  uint32_t free_roots;
  uint32_t last_frame;
  uint32_t last_arc;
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
constexpr uint32_t kParkedBucketBits = 14;

struct CallArea {
  CallState state;
  // For each function, minus the number of its open calls on the stack that is in use.
  alignas(64) std::array<int32_t, kMaxCalledFunctions> open_calls;
  std::array<uint32_t, 1 << 16> arc_buckets;
  std::array<uint32_t, 1 << kParkedBucketBits> parked_buckets;
  std::array<SeedFrame, kMaxSeedFrames> seeds;
  std::array<ArcCounters, 1 + kMaxArcs + kMaxCalledFunctions> arcs;
  std::array<ShadowFrame, 1 + kMaxShadowFrames> frames;
};

// A finished call in the ring, behind its RecordHeader. Its schema is the function's id.
constexpr uint16_t kCallDurationOffset = 16;
constexpr uint16_t kCallRecordSize = 24;

}  // namespace weft::layout

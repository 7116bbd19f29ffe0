// The start of the memory that a process shares with weft. Every code region has a view of it just below,
// so that probes reach it RIP-relatively. The target can write to all of it: trust nothing read from it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/address.h"
#include "base/clock.h"
#include "layout/shared_maps.h"
#include "layout/thread_slot.h"
#include "layout/watched_load.h"

namespace weft::layout {

constexpr uint32_t kVariableCount = 256;
// The handlers that the program last gave the signals that probes can raise, kept by a hook.
constexpr uint32_t kTrapHandlerVariable = 0;
constexpr uint32_t kBusHandlerVariable = 1;
constexpr uint32_t kSegvHandlerVariable = 2;
// The id of the process whose handlers those are.
constexpr uint32_t kProcessVariable = 3;
// Set by a hook that asks weft to leave, if another tracer is about to take every thread.
constexpr uint32_t kOtherTracerVariable = 4;
// Set by the keeper or a hook: a seccomp filter may forbid the system call by which a waiting thread sleeps.
constexpr uint32_t kUnknownFilterVariable = 5;
// Counted by a hook, when a thread may have renamed another.
constexpr uint32_t kRenamesVariable = 6;
constexpr uint32_t kFirstUserVariable = 8;

// The unwind table of one module. An entry is filled before `unwind_table_count` covers it; an empty
// range marks an unloaded module.
struct UnwindTableEntry {
  uint64_t code_begin;
  uint64_t code_end;
  uint64_t table;  // the address of what codegen::encode_unwind_table made
};

constexpr uint32_t kMaxUnwindTables = 1024;
constexpr uint32_t kUnwindCacheBits = 13;
constexpr uint32_t kReturnSiteSlots = 1U << 16;

// A call that ends on a thread that did not see its entry may be a fiber's, and may have left its frame on
// another thread. From then on, a frame at that stack address counts only on the thread that came last.
struct FrameOwner {
  uint64_t key;
  uint64_t slot;  // ThreadState::self
};

constexpr uint32_t kFrameOwnerBits = 14;

constexpr uint64_t kArmed = 0;
constexpr uint64_t kResting = 1;
// Bits of SharedHeader::paused.
constexpr uint8_t kNotRecording = 1;  // before the start and after the end
constexpr uint8_t kPausedByUser = 2;

struct SharedHeader {
  // The keeper's thread id, held as a robust futex: at its death the kernel sets bit 30, in byte 3. So
  // one 16-bit compare at kGateOffset tests for both a dead keeper and a pause.
  uint32_t keeper;
  uint8_t paused;
  // Nobody answers requests now, so a tail call to an unknown return site does not ask.
  uint8_t unattended;
  uint8_t has_waiters;  // set by threads that wait, and cleared by the keeper
  uint8_t has_frame_owners;
  uint32_t unwind_table_count;
  uint64_t ns_per_tick;      // times 2^32
  uint32_t threads_started;  // counted by the keeper before each one, or a child that inherits, runs
  uint32_t tables_taken;     // counted by the keeper before it empties the threads' tables
  uint64_t freeze;           // a flight recorder's: kArmed, kResting, or the ticks at which it froze
  uint64_t common_area;      // its address: see SlotGeometry
  uint64_t slots;            // how many the target has mapped
  uint64_t pauses;           // by the user, so far

  // From ticks, turned into nanoseconds, to CLOCK_MONOTONIC. The keeper follows that clock's adjustments.
  alignas(64) uint64_t clock_offset;
  // With a limit, each event takes one; the last sets `paused` and asks to stop.
  alignas(64) int64_t events_left;
  alignas(64) std::array<uint64_t, kVariableCount> variables;
  MapRoot maps;
  std::array<UnwindTableEntry, kMaxUnwindTables> unwind_tables;
  // The rules of return addresses that stacks have had, each in one word. It is emptied when a module goes.
  std::array<uint64_t, 1U << kUnwindCacheBits> unwind_cache;
  std::array<WatchedLoad, kWatchedLoads> watched_loads;
  // The return addresses that tail calls have asked about: see return_sites.h.
  std::array<uint64_t, kReturnSiteSlots> return_sites;
  std::array<FrameOwner, 1U << kFrameOwnerBits> frame_owners;
  std::array<uint64_t, kMaxProbes + 1> hits_in_stubs;  // by probe
  std::array<uint8_t, 64 << 10> zeros;                 // see ir::Builtin::zeros
};

// As generated code works it out.
inline uint64_t steady_ns(const SharedHeader& header, uint64_t ticks) {
  return static_cast<uint64_t>(static_cast<unsigned __int128>(ticks) * header.ns_per_tick >> 32);
}

inline void follow_clock(SharedHeader& header) {
  // A smaller difference may be the error of the sample, and time would step back and forth by it.
  constexpr int64_t kToleranceNs = 250;
  const ClockSample now = sample_clocks();
  const uint64_t offset = now.nanoseconds - steady_ns(header, now.ticks);
  const auto change = static_cast<int64_t>(offset - header.clock_offset);
  if (change > kToleranceNs || change < -kToleranceNs) header.clock_offset = offset;
}

constexpr size_t kKeeperDeadOffset = offsetof(SharedHeader, keeper) + 3;
constexpr size_t kGateOffset = kKeeperDeadOffset;
static_assert(offsetof(SharedHeader, paused) == kGateOffset + 1);

constexpr uint64_t kSharedHeaderSize = round_up(sizeof(SharedHeader), kPageSize);

}  // namespace weft::layout

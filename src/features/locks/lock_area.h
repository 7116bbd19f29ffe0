// What `weft locks` keeps in the target: a table in each thread's slot, and one that the threads share.
// Times are in ticks, a place is a distance from ThreadLocks::no_row, and all zeros is the empty state.
#pragma once

#include <array>
#include <cstdint>

#include "layout/heap.h"

namespace weft::layout {

enum class LockKind : uint8_t { mutex = 0, read = 1, write = 2, spin = 3 };

// A site is the address that a call returns to, with its LockKind from this bit on.
constexpr unsigned kLockKindShift = 56;
constexpr uint64_t kSiteAddressMask = (uint64_t{1} << kLockKindShift) - 1;
// In place of the address of a holder that was not seen to take the lock.
constexpr uint64_t kUnseenHolder = 1;

// Only a lock's holders write to it, so it adds no waiting of its own.
struct alignas(64) CommonLock {
  uint64_t lock;
  // A call during which these change has waited, even if the lock was free when it began.
  uint32_t exclusive_turns;
  uint32_t read_turns;
  uint64_t holder;        // the site of the latest exclusive hold
  uint64_t since;         // 0 once that has ended
  uint64_t first_reader;  // 0 once it has left
  uint64_t first_reader_since;
  uint64_t last_reader;
};

// A call made by a function such as std::mutex::lock, and how to find that function's caller.
struct WrapperCall {
  uint64_t return_address;
  int32_t frame_offset;
  int16_t saved_rbp;  // as in symbols::UnwindRow
  uint8_t is_from_rbp;
};

constexpr uint32_t kLockHashFactor = 0x9e3779b1;
constexpr uint32_t kCommonLockBits = 17;
constexpr uint32_t kWrapperCallBits = 15;
// Both are searched onwards from the hash of their key, for at most this many entries.
constexpr uint32_t kLongestLockSearch = 32;

struct CommonLocks {
  std::array<CommonLock, (1U << kCommonLockBits) + kLongestLockSearch> locks;
  std::array<WrapperCall, (1U << kWrapperCallBits) + kLongestLockSearch> wrapper_calls;
};

// Starts each entry of the arena. A LockHold has no site.
struct LockKey {
  uint64_t lock;
  uint64_t site;
  uint32_t next;    // in its bucket
  uint32_t link;    // from a row to its lock's hold; from a hold to the row that began it
  uint64_t common;  // the address of the lock's CommonLock
};

struct alignas(64) LockHold {
  LockKey key;
  uint64_t since;      // or when this thread last ended another's hold
  uint64_t own_since;  // the same by the thread's own clock, which leaves out ThreadState::held_ticks
  uint32_t depth;      // 0 while the thread does not hold the lock
};

struct LockCounts {
  uint64_t count;
  uint64_t holds;  // those that have ended, without the inner ones of a recursion
  uint64_t hold_total;
  uint64_t hold_max;
  uint64_t contended;
  uint64_t wait_total;
  uint64_t wait_max;
  // The waiter keeps these two, in its own row for the holder's site.
  uint64_t blocked_others;
  uint64_t blocked_others_total;
  uint64_t failed_tries;
  uint64_t timeouts;
};

struct alignas(64) LockRow {
  LockKey key;
  LockCounts counts;
};

// A call that takes a lock, from its entry to its exit.
struct LockCall {
  enum Flags : uint8_t {
    kTries = 1,
    kAwaitsCondition = 2,
    kReads = 4,
    kInMusl = 8,
    kFoundBusy = 16,
    kHasNoRow = 32,
    kHasUnlocked = 64,  // a condition wait makes no further call of pthread_mutex_unlock
  };

  uint64_t stack_pointer;  // 0 if there is no such call
  uint64_t lock;
  uint64_t began;
  uint64_t turns;
  uint64_t holder;  // with kFoundBusy: its site, or 0
  uint32_t row;
  uint32_t flags;
};

constexpr uint32_t kLockIndexBits = 16;
constexpr uint32_t kLockArenaSize = 16 << 20;
// Once the arena is this full, it only serves calls that have to wait.
constexpr uint32_t kLockArenaForAll = 12 << 20;

// Ways to wait that belong to no lock function that weft knows.
enum class OtherWait : uint8_t { futex, semaphore, inside_library };
using OtherWaitCounts = std::array<uint64_t, 3>;

struct ThreadLocks {
  LockCall call;
  LockCall interrupted;  // by a signal handler that takes a lock
  uint64_t lost;         // acquisitions that are in no row
  uint32_t used;         // bytes of the arena
  Index index;
  Heap arena;
  CommonLock stand_in;  // for locks that found no room in CommonLocks; its `lock` stays 0
  OtherWaitCounts other_waits;
  LockRow no_row;
};

}  // namespace weft::layout

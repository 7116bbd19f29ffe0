// What the bodies and the subroutines of `weft locks` have in common.
#pragma once

#include "codegen/built_in.h"
#include "codegen/pool_code.h"
#include "features/locks/lock_area.h"

// Operands: a member of the thread's ThreadLocks, of the row or hold at a place, and of a CommonLock.
#define WEFT_LOCKS(code, member) ::weft::codegen::in_thread_locks(code, WEFT_FIELD(ThreadLocks, member))
#define WEFT_ROW(code, place, member) ::weft::codegen::in_lock_arena(code, place, WEFT_FIELD(LockRow, member))
#define WEFT_HOLD(code, place, member) \
  ::weft::codegen::in_lock_arena(code, place, WEFT_FIELD(LockHold, member))
#define WEFT_COMMON(address, member) ::asmjit::x86::ptr(address, WEFT_FIELD(CommonLock, member))

namespace weft::codegen {

enum class LockRoutine : uint8_t {
  // Gives ecx = the row for the lock rdx and the site rax, or 0 if that would fill more than ecx bytes of the
  // arena. A site in a wrapper stands for its caller's, found from the registers in Scratch.
  find_row,
  // Ends the thread's LockCall, whose result is eax.
  finish_call,
  // Ends a hold of the lock rdx: the thread's own or, unless eax is 0, another's.
  release,
};

// All but the last are for other subroutines.
struct LockTableRoutines {
  // Gives ecx = the entry for the lock rdx and the site rax, or 0, and sets the zero flag by it.
  Label look_up;
  // The same for a row, which it makes while less than r8d bytes are used. Overwrites rsi, rdi and r9 to r11.
  Label make_row;
  // Gives rsi = the CommonLock of rdx, or 0. It claims a new one unless r9d is 0. Overwrites rax and r10.
  Label find_common;
  Label find_row;
};

LockTableRoutines emit_lock_tables(Emitter& code);

constexpr uint32_t kLockArenaForWaiters = layout::kLockArenaSize - 4 * sizeof(layout::LockRow);

// Members of pthread_mutex_t and pthread_rwlock_t. Static initialisers and shared memory keep them in place.
struct LibraryLayout {
  int32_t mutex_word;
  int32_t mutex_type;
  int32_t mutex_recursion;
  int32_t outermost_recursion;  // its value in the outermost hold
};

constexpr LibraryLayout kGlibcLayout{0, 16, 4, 1};
constexpr LibraryLayout kMuslLayout{4, 0, 20, 0};

inline void call_lock_routine(Emitter& code, LockRoutine routine) {
  call_built_in_routine(code, static_cast<size_t>(routine));
}

inline Mem in_thread_locks(const Emitter& code, size_t offset, size_t size) {
  return in_slot(code.map().instrument + offset, size);
}

inline Mem in_lock_arena(const Emitter& code, const Gp& place, size_t offset, size_t size) {
  return in_slot(place, code.map().instrument + offsetof(layout::ThreadLocks, no_row) + offset, size);
}

// Both of a CommonLock's counts of turns.
inline Mem turns_of(const Gp& common) { return part_of(WEFT_COMMON(common, exclusive_turns), 0, 8); }

inline void hash_for_locks(Emitter& code, const Gp& to, const Gp& key, uint32_t bits) {
  code.imul(to.r32(), key.r32(), static_cast<int32_t>(layout::kLockHashFactor));
  code.shr(to.r32(), 32 - bits);
}

// `key` is the sum of a lock and a site. Overwrites `spare`, which the operand needs.
inline Mem lock_bucket(Emitter& code, const Gp& spare, const Gp& key) {
  hash_for_locks(code, spare, key, layout::kLockIndexBits + 2);
  return bucket_for(code, code.map().instrument + uint32_t{offsetof(layout::ThreadLocks, index)}, spare);
}

// The hold begins at the time rax, which this overwrites.
inline void stamp_hold(Emitter& code, const Gp& hold) {
  code.mov(WEFT_HOLD(code, hold, since), rax);
  code.sub(rax, WEFT_SLOT(thread.held_ticks));
  code.mov(WEFT_HOLD(code, hold, own_since), rax);
}

// For the row rcx, from the LockCall's `began`. `hold` may be `common`. Overwrites rax.
inline void begin_exclusive_hold(Emitter& code, const Gp& common, const Gp& hold) {
  code.inc(WEFT_COMMON(common, exclusive_turns));
  code.mov(rax, WEFT_ROW(code, rcx, key.site));
  code.mov(WEFT_COMMON(common, holder), rax);
  code.mov(rax, WEFT_LOCKS(code, call.began));
  code.mov(WEFT_COMMON(common, since), rax);
  code.mov(hold.r32(), WEFT_ROW(code, rcx, key.link));
  stamp_hold(code, hold);
  code.mov(WEFT_HOLD(code, hold, key.link), ecx);
  code.mov(WEFT_HOLD(code, hold, depth), 1);
}

// Adds the time rax to a row's total and maximum. Clocks of different cores can make it negative.
inline void add_lock_time(Emitter& code, const Mem& total, const Mem& longest) {
  const Label unusual = code.newLabel();
  code.cmp(rax, longest);
  code.ja(unusual);
  const Label add = code.here();
  code.add(total, rax);
  const Label done = code.here();
  code.out_of_line([&] {
    code.bind(unusual);
    code.test(rax, rax);
    code.js(done);
    code.mov(longest, rax);
    code.jmp(add);
  });
}

// The hold lasted rax, and the row rcx began it.
inline void count_hold(Emitter& code) {
  code.inc(WEFT_ROW(code, rcx, counts.holds));
  add_lock_time(code, WEFT_ROW(code, rcx, counts.hold_total), WEFT_ROW(code, rcx, counts.hold_max));
}

inline void end_own_hold(Emitter& code) {
  code.read_ticks_to_rax();
  code.sub(rax, WEFT_SLOT(thread.held_ticks));
  code.sub(rax, WEFT_HOLD(code, rcx, own_since));
  code.mov(ecx, WEFT_HOLD(code, rcx, key.link));
  count_hold(code);
}

}  // namespace weft::codegen

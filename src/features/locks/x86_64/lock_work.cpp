// The paths that an uncontended lock and unlock take. The clock is read at the entries of both, so the exit
// of the first reads it only if the call had to wait.
#include "features/locks/x86_64/lock_work.h"

#include <linux/futex.h>

#include <bit>

#include "features/locks/x86_64/lock_code.h"

namespace weft::codegen {
namespace {

using layout::LockCall;
using layout::LockKind;
using LockAction = LockFunction::Action;

// The library's calls of its own lock functions are this near on the stack. A signal frame is larger.
constexpr int32_t kLargestLibraryFrames = 512;

// Bits of glibc's mutex type, and the part of a priority-protected mutex's word that is below its ceiling.
constexpr uint32_t kGlibcRobustOrInheriting = 0x30;
constexpr uint32_t kGlibcProtectsPriority = 0x40;
constexpr uint32_t kGlibcBelowCeiling = 0x7ffff;
// Its rwlock: bits of the first word, with the number of readers above them, and the kind.
constexpr uint32_t kGlibcWritePhase = 1;
constexpr uint32_t kGlibcHasWriter = 2;
constexpr uint32_t kGlibcReadersWait = 4;
constexpr int32_t kGlibcRwlockKind = 48;
constexpr uint32_t kGlibcPrefersWriters = 2;

constexpr uint32_t kMuslChecksOwner = 15;
constexpr uint32_t kMuslWriteLocked = 0x7fffffff;

void copy_lock_call(Emitter& code, const Mem& to, const Mem& from) {
  for (size_t offset = 0; offset < sizeof(LockCall); offset += 8) {
    code.mov(rax, part_of(from, offset, 8));
    code.mov(part_of(to, offset, 8), rax);
  }
}

class LockEntryEmitter {
 public:
  LockEntryEmitter(const BuiltInSite& site, LockFunction function)
      : site_(site), code_(site.code), function_(function) {}

  // While probes are paused no hold begins, but those that have begun must end.
  void emit() {
    const bool takes = function_.action != LockAction::releases && !site_.paused;
    if (takes) make_way_for_call();
    if (function_.action == LockAction::releases || awaits_condition()) release();
    if (takes) begin_call();
    code_.bind(done_);
  }

 private:
  [[nodiscard]] bool awaits_condition() const { return function_.action == LockAction::awaits_condition; }
  [[nodiscard]] Gp lock() const { return awaits_condition() ? rsi : rdi; }
  [[nodiscard]] const LibraryLayout& library() const {
    return function_.is_in_musl ? kMuslLayout : kGlibcLayout;
  }

  [[nodiscard]] uint32_t flags() const {
    uint32_t flags = 0;
    if (function_.action == LockAction::tries) flags |= LockCall::kTries;
    if (function_.kind == LockKind::read) flags |= LockCall::kReads;
    if (function_.is_in_musl) flags |= LockCall::kInMusl;
    if (awaits_condition()) flags |= LockCall::kAwaitsCondition;
    if (awaits_condition() && !function_.is_in_musl) flags |= LockCall::kHasUnlocked;
    return flags;
  }

  // A bad pointer is for the program to find.
  void peek(int32_t offset, const Label& unreadable) {
    code_.on_fault(unreadable);
    code_.mov(eax, x86::dword_ptr(lock(), offset));
  }

  void make_way_for_call() {
    const Label occupied = code_.newLabel();
    code_.cmp(WEFT_LOCKS(code_, call.stack_pointer), 0);
    code_.jne(occupied);
    const Label vacant = code_.here();
    code_.out_of_line([&] {
      const Label unrelated = code_.newLabel();
      code_.bind(occupied);
      site_.load_stack_pointer(rcx);
      code_.mov(rax, WEFT_LOCKS(code_, call.stack_pointer));
      code_.sub(rax, rcx);
      code_.cmp(rax, kLargestLibraryFrames);
      code_.jae(unrelated);
      code_.cmp(WEFT_LOCKS(code_, call.lock), lock());
      code_.je(done_);
      code_.bind(unrelated);
      code_.cmp(WEFT_LOCKS(code_, interrupted.stack_pointer), 1);
      code_.sbb(WEFT_LOCKS(code_, lost), -1);  // adds 1 unless it was 0
      copy_lock_call(code_, WEFT_LOCKS(code_, interrupted), WEFT_LOCKS(code_, call));
      code_.jmp(vacant);
    });
  }

  void begin_call() {
    const Label elsewhere = code_.newLabel();
    site_.load_stack_pointer(rax);
    code_.mov(WEFT_LOCKS(code_, call.lock), lock());
    code_.mov(WEFT_LOCKS(code_, call.flags), flags());
    code_.mov(WEFT_LOCKS(code_, call.stack_pointer), rax);
    code_.mov(rax, x86::ptr(rax));
    for (const unsigned bit : {0U, 1U}) {
      if ((static_cast<unsigned>(function_.kind) >> bit & 1) != 0)
        code_.bts(rax, layout::kLockKindShift + bit);
    }
    code_.lea(ecx, x86::ptr(rax, lock()));
    code_.mov(ecx, lock_bucket(code_, rcx, rcx));
    code_.cmp(WEFT_ROW(code_, rcx, key.site), rax);
    code_.jne(elsewhere);
    code_.cmp(WEFT_ROW(code_, rcx, key.lock), lock());
    code_.jne(elsewhere);
    const Label found = code_.here();
    code_.mov(WEFT_LOCKS(code_, call.row), ecx);
    if (!awaits_condition()) note_state_of_lock();
    code_.out_of_line([&] {
      code_.bind(elsewhere);
      search_for_row(found);
    });
  }

  void search_for_row(const Label& found) {
    const Label search = code_.newLabel();
    code_.mov(rdx, rax);
    code_.mov(ecx, kLockArenaForWaiters);
    if (function_.action == LockAction::waits) jump_if_busy(search, search);
    code_.mov(ecx, layout::kLockArenaForAll);
    code_.bind(search);
    site_.load_stack_pointer(rax, 8);
    code_.mov(WEFT_SLOT(scratch.unwind_rsp), rax);
    site_.load_register(rax, Register::rbp);
    code_.mov(WEFT_SLOT(scratch.unwind_rbp), rax);
    code_.mov(rax, rdx);
    code_.mov(rdx, lock());
    call_lock_routine(code_, LockRoutine::find_row);
    code_.test(ecx, ecx);
    code_.jnz(found);
    code_.or_(WEFT_LOCKS(code_, call.flags), LockCall::kHasNoRow);
    code_.jmp(done_);
  }

  // The turns come first: whoever takes a lock that is then seen free changes them before this call ends.
  void note_state_of_lock() {
    const Label busy = code_.newLabel();
    code_.read_ticks_to_rax();
    code_.mov(WEFT_LOCKS(code_, call.began), rax);
    code_.mov(rdx, WEFT_ROW(code_, rcx, key.common));
    code_.mov(rax, turns_of(rdx));
    code_.mov(WEFT_LOCKS(code_, call.turns), rax);
    jump_if_busy(busy, done_);
    code_.out_of_line([&] {
      code_.bind(busy);
      if (function_.kind == LockKind::mutex && !function_.is_in_musl) leave_if_only_ceiling_is_set();
      code_.or_(WEFT_LOCKS(code_, call.flags), LockCall::kFoundBusy);
      code_.cmp(WEFT_COMMON(rdx, since), 0);
      code_.mov(rax, WEFT_COMMON(rdx, holder));
      code_.cmove(rax, WEFT_COMMON(rdx, first_reader));
      code_.mov(WEFT_LOCKS(code_, call.holder), rax);
      code_.jmp(done_);
    });
  }

  // Overwrites only rax.
  void jump_if_busy(const Label& busy, const Label& unreadable) {
    peek(function_.kind == LockKind::mutex ? library().mutex_word : 0, unreadable);
    if (function_.kind == LockKind::mutex) {
      code_.test(eax, FUTEX_TID_MASK);
      code_.jnz(busy);
    } else if (function_.kind == LockKind::read && function_.is_in_musl) {
      code_.not_(eax);
      code_.test(eax, kMuslWriteLocked);
      code_.jz(busy);
    } else if (function_.is_in_musl) {
      code_.test(eax, eax);
      code_.jnz(busy);
    } else if (function_.kind == LockKind::spin) {
      code_.test(eax, eax);
      code_.jle(busy);
    } else if (function_.kind == LockKind::write) {
      code_.test(eax, static_cast<int32_t>(~(kGlibcWritePhase | kGlibcReadersWait)));
      code_.jnz(busy);
    } else {
      jump_if_glibc_bars_readers(busy, unreadable);
    }
  }

  // A writer that is still waiting bars them only if the lock prefers writers.
  void jump_if_glibc_bars_readers(const Label& busy, const Label& unreadable) {
    const Label open = code_.newLabel();
    code_.test(al, kGlibcHasWriter);
    code_.jz(open);
    code_.test(al, kGlibcWritePhase);
    code_.jnz(busy);
    peek(kGlibcRwlockKind, unreadable);
    code_.cmp(eax, kGlibcPrefersWriters);
    code_.je(busy);
    code_.bind(open);
  }

  void leave_if_only_ceiling_is_set() {
    const Label busy = code_.newLabel();
    code_.test(eax, kGlibcBelowCeiling);
    code_.jnz(busy);
    peek(kGlibcLayout.mutex_type, done_);
    code_.test(al, kGlibcProtectsPriority);
    code_.jnz(done_);
    code_.bind(busy);
  }

  void release() {
    const Label unusual = code_.newLabel();
    code_.mov(ecx, lock_bucket(code_, rcx, lock()));
    code_.cmp(WEFT_HOLD(code_, rcx, key.lock), lock());
    code_.jne(unusual);
    code_.cmp(WEFT_HOLD(code_, rcx, key.site), 0);
    code_.jne(unusual);
    code_.cmp(WEFT_HOLD(code_, rcx, depth), 1);
    code_.jne(unusual);
    code_.mov(rdx, WEFT_HOLD(code_, rcx, key.common));
    code_.mov(rax, WEFT_HOLD(code_, rcx, since));
    code_.cmp(WEFT_COMMON(rdx, since), rax);
    code_.jne(unusual);
    code_.mov(WEFT_COMMON(rdx, since), 0);
    code_.mov(WEFT_HOLD(code_, rcx, depth), 0);
    end_own_hold(code_);
    const Label released = code_.here();
    code_.out_of_line([&] {
      code_.bind(unusual);
      if (!awaits_condition() && function_.kind == LockKind::mutex) forget_cancelled_wait();
      find_whether_others_may_release(released);
      code_.mov(rdx, lock());
      call_lock_routine(code_, LockRoutine::release);
      code_.jmp(released);
    });
  }

  // A condition wait that is cancelled never returns. The sign is that a clean-up handler unlocks its mutex.
  void forget_cancelled_wait() {
    const Label done = code_.newLabel();
    code_.test(WEFT_LOCKS(code_, call.flags), LockCall::kAwaitsCondition);
    code_.jz(done);
    code_.cmp(WEFT_LOCKS(code_, call.lock), lock());
    code_.jne(done);
    code_.bts(WEFT_LOCKS(code_, call.flags), std::countr_zero(unsigned{LockCall::kHasUnlocked}));
    code_.jnc(done);
    code_.mov(WEFT_LOCKS(code_, call.stack_pointer), 0);
    code_.bind(done);
  }

  // Into eax. Any thread can unlock a spin lock, or a mutex that does not check its owner.
  void find_whether_others_may_release(const Label& unreadable) {
    if (function_.kind != LockKind::mutex) {
      code_.mov(eax, function_.kind == LockKind::spin ? 1 : 0);
      return;
    }
    peek(library().mutex_type, unreadable);
    if (function_.is_in_musl) {
      code_.test(al, kMuslChecksOwner);
    } else {
      // The low bits are 1 for a recursive mutex and 2 for one that checks errors, but 3 for an adaptive one.
      code_.lea(ecx, x86::ptr(rax, 1));
      code_.and_(ecx, 2);
      code_.and_(eax, kGlibcRobustOrInheriting);
      code_.or_(eax, ecx);
    }
    code_.setz(al);
    code_.movzx(eax, al);
  }

  const BuiltInSite& site_;
  Emitter& code_;
  LockFunction function_;
  Label done_ = code_.newLabel();
};

class LockEntry final : public BuiltIn {
 public:
  explicit LockEntry(LockFunction function) : function_(function) {}

  [[nodiscard]] RegisterMask reads() const override {
    return RegisterMask().set(Gp::kIdBp).set(Gp::kIdSi).set(Gp::kIdDi);
  }
  [[nodiscard]] bool frees_flags() const override { return true; }
  void emit(const BuiltInSite& site) const override { LockEntryEmitter(site, function_).emit(); }

 private:
  LockFunction function_;
};

class LockExit final : public BuiltIn {
 public:
  [[nodiscard]] RegisterMask reads() const override { return RegisterMask().set(Gp::kIdAx); }
  [[nodiscard]] bool frees_flags() const override { return true; }

  void emit(const BuiltInSite& site) const override {
    Emitter& code = site.code;
    const Label of_another_call = code.newLabel();
    const Label unusual = code.newLabel();
    site.load_stack_pointer(rdx);
    code.cmp(WEFT_LOCKS(code, call.stack_pointer), rdx);
    code.jne(of_another_call);
    const Label matched = code.here();
    code.mov(WEFT_LOCKS(code, call.stack_pointer), 0);
    site.load_register(rdx, Register::rax);
    code.mov(eax, WEFT_LOCKS(code, call.flags));
    code.and_(eax, ~(LockCall::kTries | LockCall::kInMusl));
    code.or_(eax, edx);
    code.jnz(unusual);
    code.mov(ecx, WEFT_LOCKS(code, call.row));
    code.mov(rdx, WEFT_ROW(code, rcx, key.common));
    code.mov(rax, turns_of(rdx));
    code.cmp(WEFT_LOCKS(code, call.turns), rax);
    code.jne(unusual);
    code.inc(WEFT_ROW(code, rcx, counts.count));
    begin_exclusive_hold(code, rdx, rdx);
    const Label done = code.here();

    code.out_of_line([&] {
      code.bind(unusual);
      site.load_register(rax, Register::rax);
      call_lock_routine(code, LockRoutine::finish_call);
      code.jmp(done);

      code.bind(of_another_call);
      code.cmp(WEFT_LOCKS(code, interrupted.stack_pointer), rdx);
      code.jne(done);
      copy_lock_call(code, WEFT_LOCKS(code, call), WEFT_LOCKS(code, interrupted));
      code.mov(WEFT_LOCKS(code, interrupted.stack_pointer), 0);
      code.jmp(matched);
    });
  }
};

}  // namespace

std::shared_ptr<const BuiltIn> lock_entry_work(LockFunction function) {
  return std::make_shared<LockEntry>(function);
}

std::shared_ptr<const BuiltIn> lock_exit_work() { return std::make_shared<LockExit>(); }

}  // namespace weft::codegen

// The rarer paths of `weft locks`: waits, readers, recursion, and holds that another thread ends.
#include <cerrno>

#include "features/locks/x86_64/lock_code.h"
#include "features/locks/x86_64/lock_work.h"

namespace weft::codegen {
namespace {

using layout::LockCall;

// C11's thrd_timedout. As an errno it would be EINTR, which no lock function returns.
constexpr int32_t kC11TimedOut = 4;

// rcx is the call's row, and rsi its CommonLock.
class LockCallFinisher {
 public:
  LockCallFinisher(Emitter& code, const LockTableRoutines& tables) : code_(code), tables_(tables) {}

  Label emit() {
    const Label entry = code_.here();
    code_.push_all({rsi, rdi});
    jump_if(LockCall::kHasNoRow, without_row_);
    code_.mov(ecx, WEFT_LOCKS(code_, call.row));
    code_.mov(rsi, WEFT_ROW(code_, rcx, key.common));
    code_.mov(edi, WEFT_ROW(code_, rcx, key.link));
    jump_if(LockCall::kAwaitsCondition, woken_);
    code_.test(eax, eax);
    code_.jnz(failed_);
    emit_success();
    emit_reading();
    code_.bind(done_);
    code_.pop_all({rsi, rdi});
    code_.ret();
    emit_other_results();
    emit_busy();
    emit_count_wait();
    return entry;
  }

 private:
  void jump_if(uint32_t flags, const Label& target) {
    code_.test(WEFT_LOCKS(code_, call.flags), flags);
    code_.jnz(target);
  }

  void jump_if_result(std::initializer_list<int32_t> results, const Label& target) {
    for (const int32_t result : results) {
      code_.cmp(eax, result);
      code_.je(target);
    }
  }

  void emit_success() {
    code_.bind(succeeded_);
    jump_if(LockCall::kFoundBusy, maybe_own_);
    code_.mov(rax, turns_of(rsi));
    code_.xor_(rax, WEFT_LOCKS(code_, call.turns));
    // Readers do not wait for each other.
    code_.mov(edx, eax);
    code_.test(WEFT_LOCKS(code_, call.flags), LockCall::kReads);
    code_.cmovnz(rax, rdx);
    code_.test(rax, rax);
    code_.jnz(held_by_other_);
    code_.bind(take_);
    code_.inc(WEFT_ROW(code_, rcx, counts.count));
    jump_if(LockCall::kReads, reads_);
    begin_exclusive_hold(code_, rsi, rdi);
    code_.jmp(done_);
  }

  void emit_reading() {
    code_.bind(reads_);
    code_.inc(WEFT_COMMON(rsi, read_turns));
    code_.inc(WEFT_HOLD(code_, rdi, depth));
    code_.cmp(WEFT_HOLD(code_, rdi, depth), 1);
    code_.jne(done_);
    code_.mov(rax, WEFT_LOCKS(code_, call.began));
    stamp_hold(code_, rdi);
    code_.mov(WEFT_HOLD(code_, rdi, key.link), ecx);
    code_.mov(rdx, WEFT_ROW(code_, rcx, key.site));
    code_.mov(WEFT_COMMON(rsi, last_reader), rdx);
    code_.cmp(WEFT_COMMON(rsi, first_reader), 0);
    code_.jne(done_);
    code_.mov(WEFT_COMMON(rsi, first_reader), rdx);
    code_.mov(rax, WEFT_HOLD(code_, rdi, since));
    code_.mov(WEFT_COMMON(rsi, first_reader_since), rax);
  }

  void emit_other_results() {
    const Label in_vain = code_.newLabel();
    const Label timed_out = code_.newLabel();
    const Label lost = code_.newLabel();
    code_.bind(failed_);
    jump_if_result({EOWNERDEAD}, succeeded_);
    jump_if(LockCall::kTries, in_vain);
    jump_if_result({ETIMEDOUT, kC11TimedOut}, timed_out);
    code_.jmp(done_);

    code_.bind(in_vain);
    code_.inc(WEFT_ROW(code_, rcx, counts.failed_tries));
    code_.jmp(done_);

    code_.bind(timed_out);
    code_.inc(WEFT_ROW(code_, rcx, counts.timeouts));
    code_.call(count_wait_);
    code_.jmp(done_);

    code_.bind(without_row_);
    jump_if(LockCall::kAwaitsCondition, lost);
    jump_if_result({0, EOWNERDEAD}, lost);
    code_.jmp(done_);
    code_.bind(lost);
    code_.inc(WEFT_LOCKS(code_, lost));
    code_.jmp(done_);

    code_.bind(woken_);
    jump_if_result({EPERM, ENOTRECOVERABLE}, done_);
    code_.read_ticks_to_rax();
    code_.mov(WEFT_LOCKS(code_, call.began), rax);
    code_.jmp(maybe_own_);
  }

  // Only the mutex itself knows of an outer hold that began before tracing.
  void emit_busy() {
    const Label in_musl = code_.newLabel();
    const Label is_own = code_.newLabel();
    const auto jump_by_recursion = [&](const LibraryLayout& library) {
      code_.on_fault(held_by_other_);
      code_.cmp(x86::dword_ptr(rdx, library.mutex_recursion), library.outermost_recursion);
      code_.jg(is_own);
      code_.jmp(held_by_other_);
    };
    code_.bind(maybe_own_);
    code_.cmp(part_of(WEFT_ROW(code_, rcx, key.site), layout::kLockKindShift / 8, 1),
              layout::LockKind::mutex);
    code_.jne(held_by_other_);
    code_.mov(rdx, WEFT_LOCKS(code_, call.lock));
    jump_if(LockCall::kInMusl, in_musl);
    jump_by_recursion(kGlibcLayout);
    code_.bind(in_musl);
    jump_by_recursion(kMuslLayout);

    code_.bind(is_own);
    code_.cmp(WEFT_HOLD(code_, rdi, depth), 0);
    code_.je(take_);
    code_.inc(WEFT_ROW(code_, rcx, counts.count));
    code_.inc(WEFT_HOLD(code_, rdi, depth));
    code_.jmp(done_);

    code_.bind(held_by_other_);
    jump_if(LockCall::kTries | LockCall::kAwaitsCondition, take_);
    code_.call(count_wait_);
    code_.jmp(take_);
  }

  // Into rax: the site that held the lock when the call began, or else the one that held it last.
  void find_holder() {
    const Label not_at_entry = code_.newLabel();
    const Label chosen = code_.newLabel();
    const Label unseen = code_.newLabel();
    const Label done = code_.newLabel();
    code_.cmp(WEFT_COMMON(rsi, lock), 0);
    code_.je(unseen);
    code_.test(WEFT_LOCKS(code_, call.flags), LockCall::kFoundBusy);
    code_.jz(not_at_entry);
    code_.mov(rax, WEFT_LOCKS(code_, call.holder));
    code_.test(rax, rax);
    code_.jnz(done);
    code_.bind(not_at_entry);
    code_.mov(rax, WEFT_COMMON(rsi, holder));
    jump_if(LockCall::kReads, chosen);
    code_.mov(edx, WEFT_COMMON(rsi, exclusive_turns));
    code_.cmp(part_of(WEFT_LOCKS(code_, call.turns), 0, 4), edx);
    code_.jne(chosen);
    code_.cmp(WEFT_COMMON(rsi, last_reader), 0);
    code_.cmovne(rax, WEFT_COMMON(rsi, last_reader));
    code_.bind(chosen);
    code_.test(rax, rax);
    code_.jnz(done);
    code_.bind(unseen);
    code_.move_constant(rax, ~layout::kSiteAddressMask);
    code_.and_(rax, WEFT_ROW(code_, rcx, key.site));
    code_.or_(rax, layout::kUnseenHolder);
    code_.bind(done);
  }

  // The hold, if there is one, begins where the wait ends.
  void emit_count_wait() {
    const Label done = code_.newLabel();
    code_.bind(count_wait_);
    code_.push_all({rbx, rcx, rsi, rdi, r8, r9, r10, r11});
    code_.mov(rbx, WEFT_LOCKS(code_, call.began));
    code_.read_ticks_to_rax();
    code_.mov(WEFT_LOCKS(code_, call.began), rax);
    code_.xor_(edx, edx);
    code_.sub(rax, rbx);
    code_.cmovb(rax, rdx);
    code_.mov(rbx, rax);
    code_.inc(WEFT_ROW(code_, rcx, counts.contended));
    add_lock_time(code_, WEFT_ROW(code_, rcx, counts.wait_total), WEFT_ROW(code_, rcx, counts.wait_max));
    find_holder();
    code_.mov(rdx, WEFT_LOCKS(code_, call.lock));
    code_.mov(r8d, kLockArenaForWaiters);
    code_.call(tables_.make_row);
    code_.jz(done);
    code_.inc(WEFT_ROW(code_, rcx, counts.blocked_others));
    code_.add(WEFT_ROW(code_, rcx, counts.blocked_others_total), rbx);
    code_.bind(done);
    code_.pop_all({rbx, rcx, rsi, rdi, r8, r9, r10, r11});
    code_.ret();
  }

  Emitter& code_;
  const LockTableRoutines& tables_;
  Label succeeded_ = code_.newLabel();
  Label failed_ = code_.newLabel();
  Label woken_ = code_.newLabel();
  Label without_row_ = code_.newLabel();
  Label maybe_own_ = code_.newLabel();
  Label held_by_other_ = code_.newLabel();
  Label take_ = code_.newLabel();
  Label reads_ = code_.newLabel();
  Label done_ = code_.newLabel();
  Label count_wait_ = code_.newLabel();
};

// rcx is the thread's hold, and rsi its CommonLock.
class LockReleaser {
 public:
  LockReleaser(Emitter& code, const LockTableRoutines& tables) : code_(code), tables_(tables) {}

  Label emit() {
    const Label entry = code_.here();
    code_.push_all({rsi, rdi});
    code_.mov(edi, eax);
    code_.xor_(eax, eax);
    code_.call(tables_.look_up);
    code_.cmp(WEFT_HOLD(code_, rcx, depth), 0);
    code_.je(not_own_);
    emit_own();
    code_.bind(done_);
    code_.pop_all({rsi, rdi});
    code_.ret();
    emit_exclusive();
    emit_not_own();
    return entry;
  }

 private:
  void leave_unless_outermost() {
    code_.dec(WEFT_HOLD(code_, rcx, depth));
    code_.jnz(done_);
  }

  void emit_own() {
    code_.mov(rsi, WEFT_HOLD(code_, rcx, key.common));
    code_.mov(eax, WEFT_HOLD(code_, rcx, key.link));
    code_.cmp(part_of(WEFT_ROW(code_, rax, key.site), layout::kLockKindShift / 8, 1), layout::LockKind::read);
    code_.mov(rax, WEFT_HOLD(code_, rcx, since));
    code_.jne(exclusive_);
    leave_unless_outermost();
    code_.cmp(WEFT_COMMON(rsi, first_reader_since), rax);
    code_.jne(ended_);
    code_.mov(WEFT_COMMON(rsi, first_reader), 0);
    code_.bind(ended_);
    end_own_hold(code_);
  }

  // The hold is stale if another thread has ended it.
  void emit_exclusive() {
    const Label current = code_.newLabel();
    code_.bind(exclusive_);
    code_.cmp(WEFT_COMMON(rsi, lock), 0);
    code_.je(current);
    code_.cmp(WEFT_COMMON(rsi, since), rax);
    code_.je(current);
    code_.mov(WEFT_HOLD(code_, rcx, depth), 0);
    code_.jmp(not_own_);
    code_.bind(current);
    leave_unless_outermost();
    code_.mov(WEFT_COMMON(rsi, since), 0);
    code_.jmp(ended_);
  }

  void emit_not_own() {
    const Label done = code_.newLabel();
    code_.bind(not_own_);
    code_.test(edi, edi);
    code_.jz(done_);
    code_.push_all({rbx, r8, r9, r10, r11});
    code_.xor_(r9d, r9d);
    code_.call(tables_.find_common);
    code_.test(rsi, rsi);
    code_.jz(done);
    code_.mov(rbx, WEFT_COMMON(rsi, since));
    code_.test(rbx, rbx);
    code_.jz(done);
    code_.mov(WEFT_COMMON(rsi, since), 0);
    code_.mov(rax, WEFT_COMMON(rsi, holder));
    code_.mov(r8d, kLockArenaForWaiters);
    code_.call(tables_.make_row);
    code_.jz(done);
    code_.read_ticks_to_rax();
    code_.mov(edi, WEFT_ROW(code_, rcx, key.link));
    code_.mov(WEFT_HOLD(code_, rdi, since), rax);
    code_.sub(rax, rbx);
    count_hold(code_);
    code_.bind(done);
    code_.pop_all({rbx, r8, r9, r10, r11});
    code_.jmp(done_);
  }

  Emitter& code_;
  const LockTableRoutines& tables_;
  Label exclusive_ = code_.newLabel();
  Label not_own_ = code_.newLabel();
  Label ended_ = code_.newLabel();
  Label done_ = code_.newLabel();
};

class LockRoutines final : public BuiltInRoutines {
 public:
  // In the order of LockRoutine.
  std::vector<Label> emit(Emitter& code, const RoutineLabels& /*shared*/) const override {
    const LockTableRoutines tables = emit_lock_tables(code);
    return {tables.find_row, LockCallFinisher(code, tables).emit(), LockReleaser(code, tables).emit()};
  }
};

}  // namespace

std::shared_ptr<const BuiltInRoutines> lock_routines() { return std::make_shared<LockRoutines>(); }

}  // namespace weft::codegen

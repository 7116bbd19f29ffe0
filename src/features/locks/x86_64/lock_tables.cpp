// Finds and makes the entries of the tables of `weft locks`.
#include "features/locks/x86_64/lock_code.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

constexpr uint32_t kMostWrapperFrames = 16;
constexpr uint32_t kLongestLockChain = 1 << 12;

class LockTableCode {
 public:
  explicit LockTableCode(Emitter& code) : code_(code) {}

  LockTableRoutines emit() {
    emit_look_up();
    emit_find_common();
    emit_make_row();
    return {look_up_, make_row_, find_common_, emit_find_row()};
  }

 private:
  Mem common_area() { return code_.in_header(offsetof(layout::SharedHeader, common_area), 8); }

  [[nodiscard]] uint32_t place_of(size_t member) const {
    return code_.map().instrument + static_cast<uint32_t>(member);
  }

  // It ends whatever the target has written.
  void emit_look_up() {
    const Label other = code_.newLabel();
    const Label done = code_.newLabel();
    code_.bind(look_up_);
    code_.push(rsi);
    code_.mov(esi, kLongestLockChain);
    code_.lea(ecx, x86::ptr(rax, rdx));
    code_.mov(ecx, lock_bucket(code_, rcx, rcx));
    const Label again = code_.here();
    code_.test(ecx, ecx);
    code_.jz(done);
    code_.cmp(WEFT_ROW(code_, rcx, key.lock), rdx);
    code_.jne(other);
    code_.cmp(WEFT_ROW(code_, rcx, key.site), rax);
    code_.je(done);
    code_.bind(other);
    code_.mov(ecx, WEFT_ROW(code_, rcx, key.next));
    code_.dec(esi);
    code_.jnz(again);
    code_.xor_(ecx, ecx);
    code_.bind(done);
    code_.pop(rsi);
    code_.test(ecx, ecx);
    code_.ret();
  }

  Label emit_count_entry() {
    const auto hash_entry = [&] {
      code_.mov(rax, WEFT_ROW(code_, rcx, key.lock));
      code_.add(rax, WEFT_ROW(code_, rcx, key.site));
      hash_for_locks(code_, rax, rax, layout::kLockIndexBits + 2);
    };
    return emit_index_growth(code_, {place_of(offsetof(layout::ThreadLocks, index)), layout::kLockIndexBits,
                                     place_of(offsetof(layout::ThreadLocks, no_row.key.next)), hash_entry});
  }

  void emit_find_common() {
    static_assert(offsetof(layout::CommonLocks, locks) == 0 && sizeof(layout::CommonLock) == 1 << 6);
    const Label taken = code_.newLabel();
    const Label missing = code_.newLabel();
    const Label done = code_.newLabel();
    code_.bind(find_common_);
    hash_for_locks(code_, rsi, rdx, layout::kCommonLockBits);
    code_.shl(esi, 6);
    code_.add(rsi, common_area());
    code_.mov(r10d, layout::kLongestLockSearch);
    const Label again = code_.here();
    code_.mov(rax, WEFT_COMMON(rsi, lock));
    code_.test(rax, rax);
    code_.jnz(taken);
    code_.test(r9d, r9d);
    code_.jz(missing);
    code_.lock().cmpxchg(WEFT_COMMON(rsi, lock), rdx, rax);
    code_.je(done);
    code_.bind(taken);
    code_.cmp(rax, rdx);
    code_.je(done);
    code_.add(rsi, sizeof(layout::CommonLock));
    code_.dec(r10d);
    code_.jnz(again);
    code_.bind(missing);
    code_.xor_(esi, esi);
    code_.bind(done);
    code_.ret();
  }

  // With the key rdx, rax, edi and rsi.
  void append_entry(uint32_t size, const Label& count_entry, const Label& no_memory) {
    const uint32_t arena = place_of(offsetof(layout::ThreadLocks, arena));
    code_.mov(r9, rax);
    code_.mov(ecx, size);
    begin_entry(code_, arena, no_memory);
    code_.lea(ecx, x86::ptr(rax, -static_cast<int32_t>(place_of(offsetof(layout::ThreadLocks, no_row)))));
    code_.mov(rax, r9);
    code_.mov(WEFT_ROW(code_, rcx, key.lock), rdx);
    code_.mov(WEFT_ROW(code_, rcx, key.site), rax);
    code_.mov(WEFT_ROW(code_, rcx, key.link), edi);
    code_.mov(WEFT_ROW(code_, rcx, key.common), rsi);
    code_.lea(r10d, x86::ptr(rax, rdx));
    const Mem bucket = lock_bucket(code_, r10, r10);
    code_.mov(r9d, bucket);
    code_.mov(WEFT_ROW(code_, rcx, key.next), r9d);
    code_.mov(bucket, ecx);
    code_.add(WEFT_LOCKS(code_, used), size);
    end_entry(code_, arena, Imm(size), r9);
    code_.call(count_entry);
  }

  void emit_make_row() {
    const Label has_common = code_.newLabel();
    const Label has_hold = code_.newLabel();
    const Label done = code_.newLabel();
    const Label no_memory = code_.newLabel();
    const Label count_entry = emit_count_entry();
    code_.bind(make_row_);
    code_.call(look_up_);
    code_.jnz(done);
    code_.cmp(WEFT_LOCKS(code_, used), r8d);
    code_.jae(done);
    code_.mov(r11, rax);
    code_.xor_(eax, eax);
    code_.call(look_up_);
    code_.jnz(has_hold);
    code_.mov(r9d, 1);
    code_.call(find_common_);
    code_.test(rsi, rsi);
    code_.jnz(has_common);
    code_.mov(rsi, WEFT_SLOT(thread.self));
    code_.add(rsi, code_.map().instrument + offsetof(layout::ThreadLocks, stand_in));
    code_.bind(has_common);
    code_.xor_(eax, eax);
    code_.xor_(edi, edi);
    append_entry(sizeof(layout::LockHold), count_entry, no_memory);
    code_.bind(has_hold);
    code_.mov(rax, r11);
    code_.mov(edi, ecx);
    code_.mov(rsi, WEFT_HOLD(code_, rcx, key.common));
    append_entry(sizeof(layout::LockRow), count_entry, no_memory);
    code_.bind(done);
    code_.test(ecx, ecx);
    code_.ret();
    code_.bind(no_memory);
    code_.xor_(ecx, ecx);
    code_.ret();
  }

  static Mem wrapper_call(size_t offset, size_t size) {
    return x86::ptr(rcx, static_cast<int32_t>(offsetof(layout::CommonLocks, wrapper_calls) + offset),
                    static_cast<uint32_t>(size));
  }

  // Points rcx, for wrapper_call(), to the entry of the site rax, whose address it leaves in r9.
  void find_wrapper_call(const Label& missing) {
    static_assert(sizeof(layout::WrapperCall) == 1 << 4);
    const Label found = code_.newLabel();
    code_.move_constant(r9, layout::kSiteAddressMask);
    code_.and_(r9, rax);
    hash_for_locks(code_, rcx, r9, layout::kWrapperCallBits);
    code_.shl(ecx, 4);
    code_.add(rcx, common_area());
    code_.mov(r10d, layout::kLongestLockSearch);
    const Label again = code_.here();
    code_.cmp(wrapper_call(WEFT_FIELD(WrapperCall, return_address)), 0);
    code_.je(missing);
    code_.cmp(wrapper_call(WEFT_FIELD(WrapperCall, return_address)), r9);
    code_.je(found);
    code_.add(rcx, sizeof(layout::WrapperCall));
    code_.dec(r10d);
    code_.jnz(again);
    code_.jmp(missing);
    code_.bind(found);
  }

  // rsi and rdi are the frame's rsp and rbp.
  void step_out_of_wrapper(const Label& unreadable) {
    const Label restored = code_.newLabel();
    code_.cmp(wrapper_call(WEFT_FIELD(WrapperCall, is_from_rbp)), 0);
    code_.cmovne(rsi, rdi);
    code_.movsxd(r10, wrapper_call(WEFT_FIELD(WrapperCall, frame_offset)));
    code_.add(rsi, r10);
    code_.movsx(r10, wrapper_call(WEFT_FIELD(WrapperCall, saved_rbp)));
    code_.test(r10, r10);
    code_.jz(restored);
    code_.on_fault(unreadable);
    code_.mov(rdi, x86::ptr(rsi, r10));
    code_.bind(restored);
    code_.on_fault(unreadable);
    code_.xor_(r9, x86::ptr(rsi, -8));
    code_.xor_(rax, r9);  // keeps the kind
  }

  Label emit_find_row() {
    const Label at_site = code_.newLabel();
    const Label entry = code_.here();
    code_.push_all({rsi, rdi, r8, r9, r10, r11});
    code_.mov(r8d, ecx);
    code_.mov(rsi, WEFT_SLOT(scratch.unwind_rsp));
    code_.mov(rdi, WEFT_SLOT(scratch.unwind_rbp));
    code_.mov(r11d, kMostWrapperFrames);
    const Label again = code_.here();
    find_wrapper_call(at_site);
    step_out_of_wrapper(at_site);
    code_.dec(r11d);
    code_.jnz(again);
    code_.bind(at_site);
    code_.call(make_row_);
    code_.pop_all({rsi, rdi, r8, r9, r10, r11});
    code_.ret();
    return entry;
  }

  Emitter& code_;
  Label look_up_ = code_.newLabel();
  Label make_row_ = code_.newLabel();
  Label find_common_ = code_.newLabel();
};

}  // namespace

LockTableRoutines emit_lock_tables(Emitter& code) { return LockTableCode(code).emit(); }

}  // namespace weft::codegen

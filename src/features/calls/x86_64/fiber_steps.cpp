// Puts a fiber's shadow stack aside while the fiber is switched out. Its stopwatches stand still meanwhile.
#include "features/calls/x86_64/routines.h"

namespace weft::codegen::calls {
namespace {

void hash_parked_key(Emitter& code, const Gp& key) {
  code.imul(key, key, static_cast<int32_t>(0x9e3779b1));
  code.shr(key, 32 - layout::kParkedBucketBits - 2);
}

// Leaves the place of the key's bucket in edi.
void find_parked_bucket(Emitter& code) {
  code.mov(edi, r8d);
  hash_parked_key(code, edi);
  std::ignore = bucket_for(code, WEFT_CALL_PLACE(code, state.parked_index), rdi);
  code.add(edi, WEFT_CALL_PLACE(code, state.parked_index));
}

// Unlinks the stack that is parked for the key, and leaves its root in esi; or jumps.
void take_parked(Emitter& code, const Label& none) {
  const Label found = code.newLabel();
  find_parked_bucket(code);
  const Label again = code.here();
  code.mov(esi, in_slot(rdi, 0, 4));
  code.test(esi, esi);
  code.jz(none);
  code.cmp(WEFT_ROOT(code, rsi, key), r8);
  code.je(found);
  code.lea(edi,
           x86::ptr(rsi, static_cast<int32_t>(code.map().instrument + offsetof(layout::CallArea, frames) +
                                              offsetof(layout::ShadowRoot, next))));
  code.jmp(again);
  code.bind(found);
  code.mov(eax, WEFT_ROOT(code, rsi, next));
  code.mov(in_slot(rdi, 0, 4), eax);
  code.dec(WEFT_CALL_STATE(code, parked));
}

void free_stack(Emitter& code, const Gp& root) {
  code.mov(eax, WEFT_CALL_STATE(code, free_roots));
  code.mov(WEFT_ROOT(code, root, next), eax);
  code.mov(WEFT_CALL_STATE(code, free_roots), root);
}

void emit_new_stack(Emitter& code, const Steps& steps) {
  const Label has_root = code.newLabel();
  const Label done = code.newLabel();
  code.mov(ecx, WEFT_CALL_STATE(code, free_roots));
  code.mov(eax, WEFT_ROOT(code, rcx, next));
  code.mov(WEFT_CALL_STATE(code, free_roots), eax);
  code.test(ecx, ecx);
  code.jnz(has_root);
  code.call(steps.new_frame);
  code.test(ecx, ecx);
  code.jz(done);
  code.bind(has_root);
  code.mov(WEFT_ROOT(code, rcx, key), -1);
  code.mov(WEFT_CALL_STATE(code, root), ecx);
  code.mov(WEFT_CALL_STATE(code, top), ecx);
  code.mov(WEFT_CALL_STATE(code, foreign), 0);
  code.bind(done);
  code.ret();
}

// From the top ecx down to the root esi.
void stop_stopwatches(Emitter& code) {
  code.mov(edi, WEFT_SHADOW(code, rcx, arc));
  code.add(WEFT_ARC(code, rdi, self), rbx);
  const Label again = code.here();
  code.mov(edi, WEFT_SHADOW(code, rcx, arc));
  close_call(code, rdi, rdx, rbx);
  code.mov(ecx, WEFT_SHADOW(code, rcx, parent));
  code.cmp(ecx, esi);
  code.jne(again);
}

// From the root esi up to the top.
void start_stopwatches(Emitter& code) {
  const Label again = code.here();
  code.mov(esi, WEFT_SHADOW(code, rsi, child));
  code.mov(edi, WEFT_SHADOW(code, rsi, arc));
  open_call(code, rdi, rdx, rbx);
  code.cmp(esi, WEFT_CALL_STATE(code, top));
  code.jne(again);
  code.sub(WEFT_ARC(code, rdi, self), rbx);
}

void emit_park(Emitter& code, const Steps& steps, const Label& count_parked) {
  const Label key_is_free = code.newLabel();
  const Label done = code.newLabel();
  // What is still parked there was a fiber that never went on, and whose stack has a new owner.
  take_parked(code, key_is_free);
  free_stack(code, esi);
  code.bind(key_is_free);
  code.mov(esi, WEFT_CALL_STATE(code, root));
  code.mov(eax, WEFT_CALL_STATE(code, top));
  code.cmp(eax, esi);
  code.je(done);
  code.mov(WEFT_ROOT(code, rsi, top), eax);
  code.mov(eax, WEFT_CALL_STATE(code, foreign));
  code.mov(WEFT_ROOT(code, rsi, foreign), eax);
  code.on_fault(done);
  code.mov(rax, x86::ptr(r8));
  code.mov(WEFT_ROOT(code, rsi, return_address), rax);
  code.call(steps.new_stack);
  code.test(ecx, ecx);
  code.jz(done);

  code.mov(ecx, WEFT_ROOT(code, rsi, top));
  stop_stopwatches(code);
  code.mov(WEFT_ROOT(code, rsi, key), r8);
  find_parked_bucket(code);
  code.mov(eax, in_slot(rdi, 0, 4));
  code.mov(WEFT_ROOT(code, rsi, next), eax);
  code.mov(in_slot(rdi, 0, 4), esi);
  code.inc(WEFT_CALL_STATE(code, parked));
  code.mov(eax, WEFT_CALL_STATE(code, parked));
  code.cmp(eax, WEFT_CALL_STATE(code, parked_index.entries));
  code.ja(count_parked);
  code.bind(done);
  code.ret();
}

void emit_resume(Emitter& code, const Steps& steps) {
  const Label done = code.newLabel();
  const Label is_stale = code.newLabel();
  const Label is_empty = code.newLabel();
  take_parked(code, done);
  code.cmp(WEFT_ROOT(code, rsi, return_address), r9);
  code.jne(is_stale);
  // A fiber that has left without being parked will not be back.
  code.mov(r10d, esi);
  const Label again = code.here();
  code.mov(ecx, WEFT_CALL_STATE(code, root));
  code.cmp(ecx, WEFT_CALL_STATE(code, top));
  code.je(is_empty);
  code.call(steps.abandon);
  code.jmp(again);
  code.bind(is_empty);
  free_stack(code, ecx);

  code.mov(esi, r10d);
  code.mov(WEFT_ROOT(code, rsi, key), -1);
  code.mov(WEFT_CALL_STATE(code, root), esi);
  code.mov(eax, WEFT_ROOT(code, rsi, top));
  code.mov(WEFT_CALL_STATE(code, top), eax);
  code.mov(eax, WEFT_ROOT(code, rsi, foreign));
  code.mov(WEFT_CALL_STATE(code, foreign), eax);
  start_stopwatches(code);
  code.ret();

  code.bind(is_stale);
  free_stack(code, esi);
  code.bind(done);
  code.ret();
}

}  // namespace

void emit_fiber_steps(Emitter& code, const Steps& steps) {
  code.bind(steps.new_stack);
  emit_new_stack(code, steps);
  const auto hash_root = [&] {
    code.mov(eax, part_of(WEFT_ROOT(code, rcx, key), 0, 4));
    hash_parked_key(code, eax);
  };
  const uint32_t link = WEFT_CALL_PLACE(code, frames) + uint32_t{offsetof(layout::ShadowRoot, next)};
  const Label count_parked = emit_index_growth(
      code, {WEFT_CALL_PLACE(code, state.parked_index), layout::kParkedBucketBits, link, hash_root});
  code.bind(steps.park);
  emit_park(code, steps, count_parked);
  code.bind(steps.resume);
  emit_resume(code, steps);
}

}  // namespace weft::codegen::calls

// Pushes and pops the frames of a shadow stack, and keeps the arcs' counters.
#include "codegen/calls/routines.h"
#include "layout/shared_header.h"

namespace weft::codegen::calls {
namespace {

using layout::ArcCounters;
using layout::CallArea;
using layout::ShadowFrame;

// Small, so that the arcs of a few functions touch few pages.
constexpr int32_t kCallerMultiplier = 101;

void emit_find_arc(Emitter& code) {
  const Label absent = code.newLabel();
  const Label other = code.newLabel();
  const Label add = code.newLabel();
  const Label done = code.newLabel();
  code.push(rbx);
  const Label search = code.here();
  const Mem bucket = arc_bucket(code, ebx, eax, edx);
  code.mov(edi, bucket);
  const Label compare = code.here();
  code.test(edi, edi);
  code.jz(absent);
  code.cmp(WEFT_ARC(code, rdi, callee), edx);
  code.jne(other);
  code.cmp(WEFT_ARC(code, rdi, caller), eax);
  code.jne(other);
  code.bind(done);
  code.pop(rbx);
  code.ret();
  code.bind(other);
  code.mov(edi, WEFT_ARC(code, rdi, next));
  code.jmp(compare);

  code.bind(absent);
  code.mov(edi, WEFT_CALL_STATE(code, last_arc));
  code.cmp(edi, layout::kMaxArcs * sizeof(ArcCounters));
  code.jb(add);
  code.cmp(eax, static_cast<int32_t>(layout::kCallerNotKept));
  code.mov(eax, layout::kCallerNotKept);
  code.jne(search);
  code.bind(add);
  code.add(edi, sizeof(ArcCounters));
  code.mov(WEFT_ARC(code, rdi, caller), eax);
  code.mov(WEFT_ARC(code, rdi, callee), edx);
  code.mov(eax, bucket);
  code.mov(WEFT_ARC(code, rdi, next), eax);
  code.mov(bucket, edi);
  code.mov(WEFT_CALL_STATE(code, last_arc), edi);
  code.jmp(done);
}

void emit_new_frame(Emitter& code) {
  const Label none = code.newLabel();
  code.mov(ecx, WEFT_CALL_STATE(code, last_frame));
  code.cmp(ecx, layout::kMaxShadowFrames * sizeof(ShadowFrame));
  code.jae(none);
  code.add(ecx, sizeof(ShadowFrame));
  code.mov(WEFT_CALL_STATE(code, last_frame), ecx);
  code.ret();
  code.bind(none);
  code.xor_(ecx, ecx);
  code.ret();
}

void emit_push(Emitter& code, const Steps& steps, Settings settings) {
  const Label has_frame = code.newLabel();
  const Label too_deep = code.newLabel();
  code.mov(eax, r10d);
  code.mov(edx, r9d);
  code.call(steps.find_arc);
  code.mov(esi, WEFT_CALL_STATE(code, top));
  code.mov(ecx, WEFT_SHADOW(code, rsi, child));
  code.test(ecx, ecx);
  code.jnz(has_frame);
  code.call(steps.new_frame);
  code.test(ecx, ecx);
  code.jz(too_deep);
  code.mov(WEFT_SHADOW(code, rsi, child), ecx);
  code.mov(WEFT_SHADOW(code, rcx, parent), esi);

  code.bind(has_frame);
  code.mov(WEFT_SHADOW(code, rcx, key), r8);
  code.mov(WEFT_SHADOW(code, rcx, arc), edi);
  code.mov(WEFT_SHADOW(code, rcx, flags), r11d);
  code.mov(WEFT_CALL_STATE(code, top), ecx);
  if (settings.timeline_probe != 0) {
    code.push(rdx);
    code.read_ordered_ticks_to_rax();
    code.pop(rdx);
    code.mov(WEFT_SHADOW(code, rcx, started), rax);
  }
  code.mov(esi, WEFT_SHADOW(code, rsi, arc));
  code.add(WEFT_ARC(code, rsi, self), rbx);
  code.sub(WEFT_ARC(code, rdi, self), rbx);
  open_call(code, rdi, r9, rbx);
  code.ret();

  code.bind(too_deep);
  code.inc(WEFT_CALL_STATE(code, too_deep));
  code.ret();
}

void count_for_probe(Emitter& code, uint32_t probe, size_t counter) {
  code.inc(in_slot(WEFT_SLOT_OFFSET(probes) + probe * sizeof(layout::ProbeCounters) + counter, 8));
}

// Leaves the record's place in edi.
void reserve_call_record(Emitter& code, const RoutineLabels& shared, uint32_t probe, const Label& none) {
  const Label has_room = code.newLabel();
  code.mov(edi, WEFT_SLOT(ring.cursor));
  code.lea(eax, x86::ptr(rdi, layout::kCallRecordSize));
  code.cmp(eax, WEFT_SLOT(ring.limit));
  code.jbe(has_room);
  code.call(shared[Routine::next_block]);
  code.mov(edi, eax);
  code.test(eax, eax);
  code.jnz(has_room);
  count_for_probe(code, probe, offsetof(layout::ProbeCounters, lost_ring_full));
  code.jmp(none);
  code.bind(has_room);
  if (!code.environment().has_event_limit) return;
  code.call(shared[Routine::take_ticket]);
  code.test(eax, eax);
  code.jz(none);
}

// The ring wants a time stamp that is taken after its mark is set, so the clock is read again.
void record_top_call(Emitter& code, const RoutineLabels& shared, uint32_t probe) {
  const Label done = code.newLabel();
  code.mov(esi, WEFT_CALL_STATE(code, top));
  code.test(WEFT_SHADOW(code, rsi, flags), ShadowFrame::kSeeded);
  code.jnz(done);
  code.cmp(code.in_header(offsetof(layout::SharedHeader, paused), 1), 0);
  code.jne(done);
  reserve_call_record(code, shared, probe, done);
  code.mov(part_of(WEFT_SLOT(ring.head), 4, 1), 1);
  code.read_ordered_ticks_to_rax();
  code.mov(in_slot(rdi, offsetof(RecordHeader, ticks), 8), rax);
  code.xor_(edx, edx);
  code.sub(rax, WEFT_SHADOW(code, rsi, started));
  code.cmovb(rax, rdx);
  code.mul(rdx, rax, code.in_header(offsetof(layout::SharedHeader, ns_per_tick), 8));
  code.shrd(rax, rdx, 32);
  code.mov(in_slot(rdi, layout::kCallDurationOffset, 8), rax);
  code.mov(eax, WEFT_SHADOW(code, rsi, arc));
  code.mov(eax, WEFT_ARC(code, rax, callee));
  code.mov(in_slot(rdi, offsetof(RecordHeader, schema), 4), eax);
  code.mov(in_slot(rdi, offsetof(RecordHeader, size), 4), layout::kCallRecordSize);
  code.add(edi, layout::kCallRecordSize);
  code.mov(WEFT_SLOT(ring.cursor), edi);
  code.mov(WEFT_SLOT(ring.head), rdi);
  if (code.environment().geometry.overwrites) {
    code.inc(WEFT_SLOT(flight.records));
    count_for_probe(code, probe, offsetof(layout::ProbeCounters, recorded));
  }
  code.bind(done);
}

// `abandon` runs on into `pop`.
void emit_abandon_and_pop(Emitter& code, const Steps& steps, const RoutineLabels& shared, Settings settings) {
  const Label is_at_home = code.newLabel();
  code.bind(steps.abandon);
  code.mov(ecx, WEFT_CALL_STATE(code, top));
  code.test(WEFT_SHADOW(code, rcx, flags), ShadowFrame::kLeft);
  code.jnz(steps.pop);
  code.inc(WEFT_CALL_STATE(code, unwound));

  code.bind(steps.pop);
  if (settings.timeline_probe != 0) record_top_call(code, shared, settings.timeline_probe);
  code.mov(ecx, WEFT_CALL_STATE(code, top));
  code.cmp(ecx, WEFT_CALL_STATE(code, foreign));
  code.jne(is_at_home);
  code.mov(WEFT_CALL_STATE(code, foreign), 0);
  code.bind(is_at_home);
  pop_frame(code, rbx);
  code.ret();
}

void distance_from_key(Emitter& code, const Gp& frame) {
  code.mov(frame, WEFT_SHADOW(code, frame, key));
  code.sub(frame, r8);
  const Label negate = code.here();
  code.neg(frame);
  code.jl(negate);
}

// Keys on a signal stack cannot be compared with those under it. The key is on the stack that is nearer.
void emit_settle(Emitter& code, const Steps& steps) {
  const Label compare = code.newLabel();
  const Label abandon = code.newLabel();
  const Label again = code.here();
  code.mov(ecx, WEFT_CALL_STATE(code, foreign));
  code.test(ecx, ecx);
  code.jz(compare);
  code.mov(edx, WEFT_SHADOW(code, rcx, parent));
  distance_from_key(code, rdx);
  distance_from_key(code, rcx);
  code.cmp(rdx, rcx);
  code.jb(abandon);
  code.bind(compare);
  code.mov(ecx, WEFT_CALL_STATE(code, top));
  code.cmp(WEFT_SHADOW(code, rcx, key), r8);
  code.jb(abandon);
  code.ret();
  code.bind(abandon);
  code.call(steps.abandon);
  code.jmp(again);
}

}  // namespace

Steps::Steps(Emitter& code) {
  for (Label* step : {&find_arc, &new_frame, &new_stack, &push, &pop, &abandon, &settle, &park, &resume})
    *step = code.newLabel();
}

void read_thread_clock(Emitter& code) {
  code.read_ticks_to_rax();
  code.sub(rax, WEFT_SLOT(thread.held_ticks));
}

Mem arc_bucket(Emitter& code, const Gp& spare, const Gp& caller, const Gp& callee) {
  code.imul(spare, caller, kCallerMultiplier);
  code.add(spare, callee);
  code.movzx(spare, spare.r16());
  return in_slot_scaled(spare, 2, code.map().instrument + offsetof(CallArea, arc_buckets), 4);
}

Mem open_calls_of(Emitter& code, const Gp& function) {
  return in_slot_scaled(function, 2, code.map().instrument + offsetof(CallArea, open_calls), 4);
}

void open_call(Emitter& code, const Gp& arc, const Gp& callee, const Gp& clock) {
  const Label is_inner = code.newLabel();
  code.sub(open_calls_of(code, callee), 1);
  code.short_().jnc(is_inner);
  code.sub(WEFT_ARC(code, arc, total), clock);
  code.bind(is_inner);
}

void close_call(Emitter& code, const Gp& arc, const Gp& callee, const Gp& clock) {
  const Label is_inner = code.newLabel();
  code.add(open_calls_of(code, callee), 1);
  code.short_().jnz(is_inner);
  code.add(WEFT_ARC(code, arc, total), clock);
  code.bind(is_inner);
}

void pop_frame(Emitter& code, const Gp& clock) {
  code.mov(edx, WEFT_SHADOW(code, rcx, parent));
  code.mov(ecx, WEFT_SHADOW(code, rcx, arc));
  code.mov(WEFT_CALL_STATE(code, top), edx);
  code.mov(edx, WEFT_SHADOW(code, rdx, arc));
  code.add(WEFT_ARC(code, rcx, self), clock);
  code.sub(WEFT_ARC(code, rdx, self), clock);
  code.mov(edx, WEFT_ARC(code, rcx, callee));
  close_call(code, rcx, rdx, clock);
}

void emit_stack_steps(Emitter& code, const Steps& steps, const RoutineLabels& shared, Settings settings) {
  code.bind(steps.find_arc);
  emit_find_arc(code);
  code.bind(steps.new_frame);
  emit_new_frame(code);
  code.bind(steps.push);
  emit_push(code, steps, settings);
  emit_abandon_and_pop(code, steps, shared, settings);
  code.bind(steps.settle);
  emit_settle(code, steps);
}

}  // namespace weft::codegen::calls

// Pushes and pops the frames of a shadow stack, and keeps the arcs' counters.
#include "features/calls/x86_64/routines.h"
#include "layout/shared_header.h"

namespace weft::codegen::calls {
namespace {

using layout::ArcCounters;
using layout::ShadowFrame;

// Small, so that the arcs of a few functions touch few cache lines.
constexpr int32_t kCallerMultiplier = 101;

Mem bucket_in(Emitter& code, uint32_t table, const Gp& spare, const Gp& caller, const Gp& callee) {
  code.imul(spare, caller, kCallerMultiplier * 4);
  code.lea(spare, x86::ptr(spare.r64(), callee.r64(), 2));
  return bucket_for(code, table + uint32_t{offsetof(layout::ArcTable, index)}, spare);
}

// The caller is in eax, the callee in edx, and the arc in edi.
class ArcFinder {
 public:
  explicit ArcFinder(Emitter& code) : code_(code) {}

  void emit() {
    const Label absent = code_.newLabel();
    code_.push(rbx);
    search(arcs_, absent);
    code_.pop(rbx);
    code_.ret();
    code_.bind(absent);
    code_.push_all({rcx, rsi});
    add_arcs();
    code_.pop_all({rcx, rsi});
    code_.pop(rbx);
    code_.ret();
    emit_add(arcs_);
    emit_add(callees_);
  }

 private:
  struct Table {
    uint32_t place;
    Label add;  // gives edi = 0 if there is no memory, and overwrites eax, ebx and ecx
  };

  void search(const Table& table, const Label& absent) {
    const Label compare = code_.newLabel();
    code_.mov(edi, bucket_in(code_, table.place, ebx, eax, edx));
    code_.jmp(compare);
    const Label other = code_.here();
    code_.mov(edi, WEFT_ARC(code_, rdi, next));
    code_.bind(compare);
    code_.test(edi, edi);
    code_.jz(absent);
    code_.cmp(WEFT_ARC(code_, rdi, callee), edx);
    code_.jne(other);
    code_.cmp(WEFT_ARC(code_, rdi, caller), eax);
    code_.jne(other);
  }

  // The callee's arc from kCallerNotKept, in esi, comes first, and serves if there is no room for the other.
  void add_arcs() {
    const Label is_new_callee = code_.newLabel();
    const Label has_arc = code_.newLabel();
    const Label done = code_.newLabel();
    code_.mov(esi, eax);
    code_.mov(eax, layout::kCallerNotKept);
    search(callees_, is_new_callee);
    const Label has_callee = code_.here();
    code_.mov(eax, esi);
    code_.mov(esi, edi);
    code_.cmp(eax, static_cast<int32_t>(layout::kCallerNotKept));
    code_.je(has_arc);
    code_.cmp(WEFT_CALL_STATE(code_, arcs.index.entries), layout::kMaxArcs);
    code_.jae(has_arc);
    code_.call(arcs_.add);
    code_.test(edi, edi);
    code_.cmovz(edi, esi);
    code_.bind(has_arc);
    code_.mov(eax, WEFT_ARC(code_, rsi, counter));
    code_.test(eax, eax);
    code_.cmovz(eax, edi);
    code_.mov(WEFT_ARC(code_, rsi, counter), eax);
    code_.mov(WEFT_ARC(code_, rdi, counter), eax);
    code_.jmp(done);

    code_.bind(is_new_callee);
    code_.call(callees_.add);
    code_.test(edi, edi);
    code_.jnz(has_callee);
    code_.mov(edi, layout::kDiscardedArc);
    code_.mov(WEFT_ARC(code_, rdi, callee), static_cast<int32_t>(layout::kCallerNotKept));
    code_.bind(done);
  }

  void emit_add(const Table& table) {
    const uint32_t heap = table.place + uint32_t{offsetof(layout::ArcTable, heap)};
    const uint32_t base = WEFT_CALL_PLACE(code_, arcs);
    const auto hash_arc = [&] {
      code_.imul(eax, WEFT_ARC(code_, rcx, caller), kCallerMultiplier);
      code_.add(eax, WEFT_ARC(code_, rcx, callee));
      code_.shl(eax, 2);
    };
    const Label count_arc = emit_index_growth(
        code_, {table.place + uint32_t{offsetof(layout::ArcTable, index)}, layout::kArcBucketBits,
                base + uint32_t{offsetof(ArcCounters, next)}, hash_arc});
    const Label done = code_.newLabel();
    code_.bind(table.add);
    code_.mov(ebx, eax);
    code_.xor_(edi, edi);
    code_.mov(ecx, sizeof(ArcCounters));
    begin_entry(code_, heap, done);
    code_.lea(edi, x86::ptr(rax, -static_cast<int32_t>(base)));
    code_.mov(WEFT_ARC(code_, rdi, caller), ebx);
    code_.mov(WEFT_ARC(code_, rdi, callee), edx);
    end_entry(code_, heap, ecx, rax);
    const Mem bucket = bucket_in(code_, table.place, ebx, ebx, edx);
    code_.mov(eax, bucket);
    code_.mov(WEFT_ARC(code_, rdi, next), eax);
    code_.mov(bucket, edi);
    code_.call(count_arc);
    code_.bind(done);
    code_.ret();
  }

  Emitter& code_;
  Table arcs_{WEFT_CALL_PLACE(code_, state.arcs), code_.newLabel()};
  Table callees_{WEFT_CALL_PLACE(code_, state.callees), code_.newLabel()};
};

void emit_new_frame(Emitter& code) {
  const uint32_t heap = WEFT_CALL_PLACE(code, state.frame_heap);
  const Label made = code.newLabel();
  const Label none = code.newLabel();
  code.push(rax);
  code.mov(ecx, sizeof(ShadowFrame));  // also the name of the one in the slot
  code.cmp(WEFT_CALL_STATE(code, frame_count), 0);
  code.je(made);
  code.cmp(WEFT_CALL_STATE(code, frame_count), layout::kMaxShadowFrames);
  code.jae(none);
  begin_entry(code, heap, none);
  end_entry(code, heap, Imm(sizeof(ShadowFrame)), rcx);
  code.lea(ecx, x86::ptr(rax, -static_cast<int32_t>(WEFT_CALL_PLACE(code, frames))));
  code.bind(made);
  code.inc(WEFT_CALL_STATE(code, frame_count));
  code.pop(rax);
  code.ret();
  code.bind(none);
  code.xor_(ecx, ecx);
  code.pop(rax);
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
  open_call(code, rdi, rax, rbx);
  code.ret();

  code.bind(too_deep);
  code.inc(WEFT_CALL_STATE(code, too_deep));
  code.ret();
}

// For the frame esi. Leaves the record's place in edi.
void reserve_call_record(Emitter& code, const RoutineLabels& shared, uint32_t probe, const Label& none) {
  const Label has_room = code.newLabel();
  const Label lost = code.newLabel();
  code.cmp(WEFT_SHADOW(code, rsi, arc), layout::kDiscardedArc);
  code.je(lost);
  code.mov(edi, WEFT_SLOT(ring.cursor));
  code.lea(eax, x86::ptr(rdi, layout::kCallRecordSize));
  code.cmp(eax, WEFT_SLOT(ring.limit));
  code.jbe(has_room);
  code.call(shared[Routine::next_block]);
  code.mov(edi, eax);
  code.test(eax, eax);
  code.jnz(has_room);
  code.bind(lost);
  count_for_probe(code, probe, offsetof(layout::ProbeCounters, lost_ring_full));
  code.jmp(none);
  code.bind(has_room);
  if (!code.environment().has_event_limit) return;
  code.call(shared[Routine::take_ticket]);
  code.test(eax, eax);
  code.jz(none);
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
  const Label after_record = code.newLabel();
  if (settings.timeline_probe != 0) record_top_call(code, shared, settings.timeline_probe, after_record);
  code.bind(after_record);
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

// The ring wants a time stamp that is taken after its mark is set.
void record_top_call(Emitter& code, const RoutineLabels& shared, uint32_t probe, const Label& unrecorded) {
  code.mov(esi, WEFT_CALL_STATE(code, top));
  code.test(WEFT_SHADOW(code, rsi, flags), ShadowFrame::kSeeded);
  code.jnz(unrecorded);
  code.cmp(code.in_header(offsetof(layout::SharedHeader, paused), 1), 0);
  code.jne(unrecorded);
  reserve_call_record(code, shared, probe, unrecorded);
  code.mov(part_of(WEFT_SLOT(ring.head), 4, 1), 1);
  code.read_ordered_ticks_to_rax();
  code.mov(in_slot(rdi, offsetof(RecordHeader, ticks), 8), rax);
  code.mov(rcx, rax);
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
    code.push(rcx);
    count_for_probe(code, probe, offsetof(layout::ProbeCounters, recorded));
    code.pop(rcx);
  }
}

void read_thread_clock(Emitter& code) {
  code.read_ticks_to_rax();
  code.sub(rax, WEFT_SLOT(thread.held_ticks));
}

Mem arc_bucket(Emitter& code, const Gp& spare, const Gp& caller, const Gp& callee) {
  return bucket_in(code, WEFT_CALL_PLACE(code, state.arcs), spare, caller, callee);
}

Mem open_calls_of(Emitter& code, const Gp& arc, const Gp& spare) {
  code.mov(spare.r32(), WEFT_ARC(code, arc, counter));
  return WEFT_ARC(code, spare, open_calls);
}

void open_call(Emitter& code, const Gp& arc, const Gp& spare, const Gp& clock) {
  const Label is_inner = code.newLabel();
  code.sub(open_calls_of(code, arc, spare), 1);
  code.short_().jnc(is_inner);
  code.sub(WEFT_ARC(code, arc, total), clock);
  code.bind(is_inner);
}

void close_call(Emitter& code, const Gp& arc, const Gp& spare, const Gp& clock) {
  const Label is_inner = code.newLabel();
  code.add(open_calls_of(code, arc, spare), 1);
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
  close_call(code, rcx, rdx, clock);
}

void emit_stack_steps(Emitter& code, const Steps& steps, const RoutineLabels& shared, Settings settings) {
  code.bind(steps.find_arc);
  ArcFinder(code).emit();
  code.bind(steps.new_frame);
  emit_new_frame(code);
  code.bind(steps.push);
  emit_push(code, steps, settings);
  emit_abandon_and_pop(code, steps, shared, settings);
  code.bind(steps.settle);
  emit_settle(code, steps);
}

}  // namespace weft::codegen::calls

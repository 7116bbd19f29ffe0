// The writer's side of a ring, beyond what a body does inline.
#include "codegen/runtime.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

using layout::BlockEntry;

// The log entry of the block whose number is in `number`, which this overwrites.
Mem log_entry(Emitter& code, const Gp& number) {
  static_assert(sizeof(BlockEntry) == 1 << 3);
  code.and_(number, code.map().block_log_entries - 1);
  return in_slot_scaled(number, 3, code.map().block_log, sizeof(BlockEntry));
}

// eax = the memory of the oldest block that was read, else memory that was never used.
void choose_block(Emitter& code, const Label& full) {
  const layout::SlotMap& map = code.map();
  const Label untouched = code.newLabel();
  const Label chosen = code.newLabel();
  code.mov(eax, WEFT_SLOT(ring.reclaimed));
  code.cmp(eax, WEFT_SLOT(ring.read));
  code.je(untouched);
  code.inc(WEFT_SLOT(ring.reclaimed));
  code.mov(eax, part_of(log_entry(code, eax), offsetof(BlockEntry, begin), 4));
  code.jmp(chosen);

  code.bind(untouched);
  code.mov(eax, WEFT_SLOT(ring.touched));
  code.cmp(eax, code.environment().wait_when_full ? map.block_count_with_reserve : map.block_count);
  code.jae(full);
  code.inc(WEFT_SLOT(ring.touched));
  code.imul(eax, eax, map.block_size);
  code.add(eax, map.blocks);
  code.bind(chosen);
}

// The reader relies on the order of these stores.
void begin_block(Emitter& code) {
  code.mov(ecx, WEFT_SLOT(ring.begun));
  code.dec(ecx);
  code.mov(edx, WEFT_SLOT(ring.cursor));
  code.mov(part_of(log_entry(code, ecx), offsetof(BlockEntry, end), 4), edx);
  code.inc(ecx);
  code.mov(log_entry(code, ecx), rax);
  code.mov(WEFT_SLOT(ring.head), rax);
  code.inc(WEFT_SLOT(ring.begun));
  code.mov(WEFT_SLOT(ring.cursor), eax);
  code.lea(edx, x86::ptr(rax, static_cast<int32_t>(code.map().block_size)));
  code.mov(WEFT_SLOT(ring.limit), edx);
}

void ask_to_wait_if_full(Emitter& code) {
  const Label done = code.newLabel();
  code.mov(ecx, WEFT_SLOT(ring.begun));
  code.sub(ecx, WEFT_SLOT(ring.read));
  code.cmp(ecx, code.map().block_count);
  code.jb(done);
  code.cmp(WEFT_SLOT(thread.muted), 0);
  code.jne(done);
  code.or_(WEFT_SLOT(thread.attention), layout::kRingFull);
  code.bind(done);
}

void emit_next_block(Emitter& code) {
  const Label full = code.newLabel();
  const Label done = code.newLabel();
  choose_block(code, full);
  begin_block(code);
  code.bind(done);
  if (code.environment().wait_when_full) ask_to_wait_if_full(code);
  code.ret();

  code.bind(full);
  code.xor_(eax, eax);
  code.jmp(done);
}

void emit_take_ticket(Emitter& code) {
  const Label done = code.newLabel();
  code.xor_(eax, eax);
  code.cmp(WEFT_SLOT(thread.muted), 0);
  code.jne(done);
  code.mov(rcx, -1);
  code.lock().xadd(code.in_header(offsetof(layout::SharedHeader, events_left), 8), rcx);
  code.cmp(rcx, 1);
  code.setge(al);
  code.jne(done);
  emit_stop_request(code);
  code.bind(done);
  code.ret();
}

}  // namespace

void jump_if_room(Emitter& code, const Label& has_room) {
  code.cmp(WEFT_SLOT(ring.abandoned), 0);
  code.jne(has_room);
  code.mov(eax, WEFT_SLOT(ring.begun));
  code.sub(eax, WEFT_SLOT(ring.read));
  code.cmp(eax, code.map().block_count / 2);
  code.jbe(has_room);
  code.cmp(eax, code.map().block_count_with_reserve);
  code.ja(has_room);
}

void emit_ring_routines(Emitter& code, RoutineLabels& routines) {
  if (code.environment().geometry.overwrites) {
    emit_flight_routines(code, routines);
  } else {
    routines.begin(Routine::next_block);
    emit_next_block(code);
  }
  routines.begin(Routine::take_ticket);
  emit_take_ticket(code);
}

}  // namespace weft::codegen

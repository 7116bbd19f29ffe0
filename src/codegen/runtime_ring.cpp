// The writer's side of a ring, beyond what a body does inline.
#include "codegen/pool_code.h"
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

void count_unread_blocks(Emitter& code, const Gp& to) {
  code.mov(to, WEFT_SLOT(ring.begun));
  code.sub(to, WEFT_SLOT(ring.read));
}

// Gives eax = the slot's next own block, or jumps if that has not been read yet.
void take_own_block(Emitter& code, const Label& none) {
  const Mem in_use_until = in_slot_scaled(rax, 2, WEFT_SLOT_OFFSET(ring.own_until), 4);
  code.mov(eax, WEFT_SLOT(ring.next_own));
  code.and_(eax, layout::kOwnBlocks - 1);
  code.mov(ecx, WEFT_SLOT(ring.read));
  code.sub(ecx, in_use_until);
  code.js(none);
  code.mov(ecx, WEFT_SLOT(ring.begun));
  code.inc(ecx);
  code.mov(in_use_until, ecx);
  code.inc(WEFT_SLOT(ring.next_own));
  code.imul(eax, eax, layout::kOwnBlockSize);
  code.add(eax, code.map().own_blocks);
  code.lea(edx, x86::ptr(rax, layout::kOwnBlockSize));
  code.mov(WEFT_SLOT(ring.limit), edx);
}

// The same for a block of the pool. Nobody would give back those of a muted thread.
void take_pool_block(Emitter& code, const Label& none) {
  const layout::SlotMap& map = code.map();
  code.cmp(WEFT_SLOT(thread.muted), 0);
  code.jne(none);
  count_unread_blocks(code, ecx);
  code.cmp(ecx, code.environment().wait_when_full ? map.block_count_with_reserve : map.block_count);
  code.jae(none);
  code.imul(ecx, ecx, layout::pages_for(map.block_size));
  take_ring_pages(code);
  code.test(eax, eax);
  code.jz(none);
  code.lea(edx, x86::ptr(rax, static_cast<int32_t>(map.block_size)));
  code.mov(WEFT_SLOT(ring.limit), edx);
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
}

void emit_next_block_or_drop(Emitter& code) {
  const Label own_are_in_use = code.newLabel();
  const Label full = code.newLabel();
  code.cmp(WEFT_SLOT(stand_in), layout::StandIn::no);
  code.jne(full);
  take_own_block(code, own_are_in_use);
  const Label chosen = code.here();
  begin_block(code);
  code.ret();

  code.bind(own_are_in_use);
  take_pool_block(code, full);
  code.jmp(chosen);
  code.bind(full);
  code.xor_(eax, eax);
  code.ret();
}

void ask_to_wait(Emitter& code) {
  const Label done = code.newLabel();
  code.cmp(WEFT_SLOT(thread.muted), 0);
  code.jne(done);
  code.or_(WEFT_SLOT(thread.attention), layout::kRingFull);
  code.bind(done);
}

// The keeper may be giving the thread its slot just now.
void wait_if_standing_in(Emitter& code) {
  const Label done = code.newLabel();
  code.cmp(WEFT_SLOT(stand_in), layout::StandIn::yes);
  code.jne(done);
  code.mov(al, layout::StandIn::yes);
  code.mov(dl, layout::StandIn::waits);
  code.lock().cmpxchg(WEFT_SLOT(stand_in), dl, al);
  ask_to_wait(code);
  code.bind(done);
}

// Own blocks are used freely only while the reader keeps up, so two are left for the hit that finds no other.
void emit_next_block_or_wait(Emitter& code) {
  const Label from_pool = code.newLabel();
  const Label starved = code.newLabel();
  const Label full = code.newLabel();
  const Label done = code.newLabel();
  wait_if_standing_in(code);
  count_unread_blocks(code, ecx);
  code.cmp(ecx, 1);
  code.ja(from_pool);
  code.mov(WEFT_SLOT(ring.is_starved), 0);
  take_own_block(code, from_pool);
  const Label chosen = code.here();
  begin_block(code);
  count_unread_blocks(code, ecx);
  code.cmp(ecx, code.map().block_count);
  code.jb(done);
  ask_to_wait(code);
  code.bind(done);
  code.ret();

  code.bind(from_pool);
  take_pool_block(code, starved);
  code.jmp(chosen);
  code.bind(starved);
  code.mov(WEFT_SLOT(ring.is_starved), 1);
  ask_to_wait(code);
  take_own_block(code, full);
  code.jmp(chosen);
  code.bind(full);
  code.xor_(eax, eax);
  code.ret();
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
  const Label has_none = code.newLabel();
  code.cmp(WEFT_SLOT(ring.abandoned), 0);
  code.jne(has_room);
  code.cmp(WEFT_SLOT(stand_in), layout::StandIn::waits);
  code.je(has_none);
  count_unread_blocks(code, eax);
  code.cmp(eax, 1);
  code.jbe(has_room);
  code.cmp(eax, code.map().block_count_with_reserve);
  code.ja(has_room);
  code.cmp(WEFT_SLOT(ring.is_starved), 0);
  code.jne(has_none);
  code.cmp(eax, code.map().block_count / 2);
  code.jbe(has_room);
  code.bind(has_none);
}

void emit_ring_routines(Emitter& code, RoutineLabels& routines) {
  if (code.environment().geometry.overwrites) {
    emit_flight_routines(code, routines);
  } else {
    routines.begin(Routine::next_block);
    code.environment().wait_when_full ? emit_next_block_or_wait(code) : emit_next_block_or_drop(code);
  }
  routines.begin(Routine::take_ticket);
  emit_take_ticket(code);
}

}  // namespace weft::codegen

// The writer's side of a ring that overwrites its oldest blocks. layout/flight_ring.h describes it.
#include "codegen/pool_code.h"
#include "layout/shared_header.h"

namespace weft::codegen {
namespace {

using layout::FlightBlock;

Mem freeze_word(Emitter& code) { return code.in_header(offsetof(layout::SharedHeader, freeze), 8); }

// eax = the index of the current block. Returns its entry, which rcx points to.
Mem current_flight_block(Emitter& code) {
  code.mov(eax, WEFT_SLOT(flight.bank));
  code.add(eax, WEFT_SLOT(flight.position));
  code.imul(ecx, eax, sizeof(FlightBlock));
  return in_slot(rcx, code.map().block_log, 8);
}

void close_flight_block(Emitter& code) {
  code.read_ticks_to_rax();
  code.mov(rdx, rax);
  const Mem entry = current_flight_block(code);
  code.mov(part_of(entry, offsetof(FlightBlock, closed_ticks), 8), rdx);
  code.mov(edx, WEFT_SLOT(ring.cursor));
  code.mov(part_of(entry, offsetof(FlightBlock, end), 4), edx);
}

void change_bank_if_frozen(Emitter& code) {
  const Label done = code.newLabel();
  code.mov(rax, freeze_word(code));
  code.cmp(rax, layout::kResting);
  code.jbe(done);
  code.cmp(rax, WEFT_SLOT(flight.seen_freeze));
  code.je(done);
  code.mov(WEFT_SLOT(flight.seen_freeze), rax);
  code.xor_(WEFT_SLOT(flight.bank), code.map().bank_blocks);
  code.mov(eax, WEFT_SLOT(flight.position));
  code.mov(edx, WEFT_SLOT(flight.other_position));
  code.mov(WEFT_SLOT(flight.other_position), eax);
  code.mov(WEFT_SLOT(flight.position), edx);
  code.mov(WEFT_SLOT(flight.kept_position), edx);
  code.bind(done);
}

// The block is the oldest, and is about to be overwritten anyway.
void give_block_back_if_others_need_it(Emitter& code, const Label& given) {
  const Label keep = code.newLabel();
  const uint32_t pages = layout::pages_for(code.map().block_size);
  code.mov(ecx, WEFT_SLOT(flight.pages));
  code.shr(ecx, 1);
  pages_left_by_ring(code);
  code.cmp(ecx, WEFT_AT(rdx, PoolHead, free_pages));
  code.jle(keep);
  const Mem entry = current_flight_block(code);
  code.mov(part_of(entry, offsetof(FlightBlock, number), 8), 0);
  code.mov(eax, part_of(entry, offsetof(FlightBlock, begin), 4));
  code.mov(part_of(entry, offsetof(FlightBlock, begin), 4), 0);
  code.mov(ecx, pages);
  code.sub(WEFT_SLOT(flight.pages), ecx);
  call_routine(code, Routine::give_pages);
  code.jmp(given);
  code.bind(keep);
}

// Makes the current position's memory run from eax to RingState::limit, or jumps.
void find_flight_memory(Emitter& code, const Label& none) {
  const layout::SlotMap& map = code.map();
  const Label is_of_pool = code.newLabel();
  const Label is_empty = code.newLabel();
  const Label done = code.newLabel();
  code.mov(eax, WEFT_SLOT(flight.position));
  code.sub(eax, layout::kFirstOwnPosition);
  code.cmp(eax, layout::kOwnBlocksOfBank);
  code.jae(is_of_pool);
  code.lea(edx, x86::ptr(rax, layout::kOwnBlocksOfBank));
  code.cmp(WEFT_SLOT(flight.bank), 0);
  code.cmovne(eax, edx);
  code.imul(eax, eax, layout::kOwnBlockSize);
  code.add(eax, map.own_blocks);
  code.lea(edx, x86::ptr(rax, layout::kOwnBlockSize));
  code.jmp(done);

  code.bind(is_of_pool);
  code.cmp(part_of(current_flight_block(code), offsetof(FlightBlock, begin), 4), 0);
  code.je(is_empty);
  give_block_back_if_others_need_it(code, none);
  code.mov(eax, part_of(current_flight_block(code), offsetof(FlightBlock, begin), 4));
  const Label has_pages = code.here();
  code.lea(edx, x86::ptr(rax, static_cast<int32_t>(map.block_size)));
  code.jmp(done);

  code.bind(is_empty);
  code.mov(ecx, WEFT_SLOT(flight.pages));
  take_ring_pages(code);
  code.test(eax, eax);
  code.jz(none);
  code.add(WEFT_SLOT(flight.pages), layout::pages_for(map.block_size));
  code.jmp(has_pages);
  code.bind(done);
  code.mov(WEFT_SLOT(ring.limit), edx);
}

// One of the bank's own blocks ends the search, if no other does.
void advance_in_bank(Emitter& code) {
  const Label again = code.here();
  code.mov(eax, WEFT_SLOT(flight.position));
  code.xor_(edx, edx);
  code.inc(eax);
  code.cmp(eax, code.map().bank_blocks);
  code.cmovae(eax, edx);
  code.mov(WEFT_SLOT(flight.position), eax);
  code.cmp(eax, WEFT_SLOT(flight.kept_position));
  code.je(again);
  find_flight_memory(code, again);
  code.mov(WEFT_SLOT(ring.cursor), eax);
}

// The reader relies on the order of these stores.
void open_flight_block(Emitter& code) {
  const Mem entry = current_flight_block(code);
  const Mem number = part_of(entry, offsetof(FlightBlock, number), 8);
  code.mov(eax, WEFT_SLOT(ring.cursor));
  code.mov(number, 0);
  code.mov(part_of(entry, offsetof(FlightBlock, begin), 4), eax);
  code.mov(part_of(entry, offsetof(FlightBlock, end), 4), 0);
  code.mov(rdx, WEFT_SLOT(flight.records));
  code.mov(part_of(entry, offsetof(FlightBlock, records_before), 8), rdx);
  code.mov(edx, WEFT_SLOT(flight.marks));
  code.mov(part_of(entry, offsetof(FlightBlock, marks_before), 4), edx);
  code.mov(WEFT_SLOT(ring.head), rax);
  code.inc(WEFT_SLOT(ring.begun));
  code.inc(WEFT_SLOT(flight.blocks));
  code.mov(rdx, WEFT_SLOT(flight.blocks));
  code.mov(number, rdx);
}

void emit_freeze_rings(Emitter& code) {
  const Label skipped = code.newLabel();
  code.cmp(freeze_word(code), layout::kArmed);
  code.jne(skipped);
  code.mov(WEFT_SLOT(flight.trigger_probe), ecx);
  code.read_ticks_to_rax();
  code.mov(rcx, rax);
  code.mov(WEFT_SLOT(flight.triggered_at), rcx);
  code.mov(eax, layout::kArmed);
  code.lock().cmpxchg(freeze_word(code), rcx, rax);
  code.jne(skipped);
  code.ret();
  code.bind(skipped);
  code.inc(WEFT_SLOT(flight.skipped_triggers));
  code.ret();
}

}  // namespace

void emit_flight_routines(Emitter& code, RoutineLabels& routines) {
  const Label stands_in = code.newLabel();
  routines.begin(Routine::next_block);
  code.xor_(eax, eax);
  code.cmp(WEFT_SLOT(stand_in), layout::StandIn::no);
  code.jne(stands_in);
  close_flight_block(code);
  change_bank_if_frozen(code);
  advance_in_bank(code);
  open_flight_block(code);
  code.bind(stands_in);
  code.ret();
  routines.begin(Routine::freeze_rings);
  emit_freeze_rings(code);
}

}  // namespace weft::codegen

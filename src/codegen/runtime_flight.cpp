// The writer's side of a ring that overwrites its oldest blocks. layout/flight_ring.h describes it.
#include "codegen/runtime.h"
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

void advance_in_bank(Emitter& code) {
  code.mov(eax, WEFT_SLOT(flight.position));
  code.xor_(edx, edx);
  const Label again = code.here();
  code.inc(eax);
  code.cmp(eax, code.map().bank_blocks);
  code.cmovae(eax, edx);
  code.cmp(eax, WEFT_SLOT(flight.kept_position));
  code.je(again);
  code.mov(WEFT_SLOT(flight.position), eax);
}

// The reader relies on the order of these stores.
void open_flight_block(Emitter& code) {
  const Mem entry = current_flight_block(code);
  const Mem number = part_of(entry, offsetof(FlightBlock, number), 8);
  code.imul(eax, eax, code.map().block_size);
  code.add(eax, code.map().blocks);
  code.mov(number, 0);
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
  code.mov(WEFT_SLOT(ring.cursor), eax);
  code.lea(edx, x86::ptr(rax, static_cast<int32_t>(code.map().block_size)));
  code.mov(WEFT_SLOT(ring.limit), edx);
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
  routines.begin(Routine::next_block);
  close_flight_block(code);
  change_bank_if_frozen(code);
  advance_in_bank(code);
  open_flight_block(code);
  code.ret();
  routines.begin(Routine::freeze_rings);
  emit_freeze_rings(code);
}

}  // namespace weft::codegen

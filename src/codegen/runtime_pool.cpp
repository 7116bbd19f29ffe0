// Takes pages from the pool and gives them back, and builds heaps, indexes and tallies from them.
#include <bit>

#include "codegen/pool_code.h"

namespace weft::codegen {
namespace {

constexpr uint32_t kPageBits = std::countr_zero(kPageSize);
// A table leaves an eighth of its own size free, so that those of other threads can still begin.
constexpr uint32_t kTableShareBits = 3;
// A ring leaves a quarter. So busy threads get equal shares, and something is always left for the next.
constexpr uint32_t kRingShareBits = 2;
constexpr uint32_t kIndexGrowthBits = 3;

Mem owner_of(const Gp& pool, const Gp& page) {
  Mem owner = in_slot(pool, sizeof(layout::PoolHead), sizeof(layout::PageOwner));
  owner.setIndex(page.r64(), 1);
  return owner;
}

// rsi is the pool, r8d the count, edi the first page of a run, and ecx the one to claim next. The lowest run
// wins, so that memory is used again while it is warm, and the end of the pool can be unmapped.
void emit_take_pages(Emitter& code) {
  const Label none = code.newLabel();
  const Label taken = code.newLabel();
  const Label next_run = code.newLabel();
  code.push_all({rsi, rdi, r8});
  code.mov(esi, WEFT_SLOT(pool));
  code.add(ecx, eax);
  code.cmp(ecx, WEFT_AT(rsi, PoolHead, free_pages));
  code.jg(none);
  code.mov(WEFT_SLOT(has_pages), 1);
  code.mov(r8d, eax);
  code.mov(edx, WEFT_SLOT(thread.slot));
  code.inc(edx);
  code.xor_(edi, edi);

  const Label run = code.here();
  code.lea(eax, x86::ptr(rdi, r8));
  code.cmp(eax, WEFT_AT(rsi, PoolHead, pages));
  code.ja(none);
  code.mov(ecx, edi);
  const Label claim = code.here();
  code.cmp(owner_of(rsi, rcx), 0);
  code.jne(taken);
  code.xor_(eax, eax);
  code.lock().cmpxchg(owner_of(rsi, rcx), dx, ax);
  code.jne(taken);
  code.inc(ecx);
  code.lea(eax, x86::ptr(rdi, r8));
  code.cmp(ecx, eax);
  code.jb(claim);
  code.lock().sub(WEFT_AT(rsi, PoolHead, free_pages), r8d);
  code.shl(edi, kPageBits);
  code.lea(eax, x86::ptr(rsi, rdi));
  const Label done = code.here();
  code.pop_all({rsi, rdi, r8});
  code.ret();

  code.bind(taken);
  code.cmp(ecx, edi);
  code.je(next_run);
  code.dec(ecx);
  code.mov(owner_of(rsi, rcx), 0);
  code.jmp(taken);
  code.bind(next_run);
  code.add(edi, r8d);
  code.jmp(run);
  code.bind(none);
  code.xor_(eax, eax);
  code.jmp(done);
}

// Not with a string instruction: the program's direction flag may be set.
void emit_take_zeroed_pages(Emitter& code) {
  const Label done = code.newLabel();
  code.push(rax);
  call_routine(code, Routine::take_pages);
  code.pop(rcx);
  code.test(eax, eax);
  code.jz(done);
  code.shl(ecx, kPageBits);
  code.add(rcx, rax);
  const Label again = code.here();
  code.sub(rcx, 32);
  for (size_t offset = 0; offset < 32; offset += 8) code.mov(in_slot(rcx, offset, 8), 0);
  code.cmp(rcx, rax);
  code.ja(again);
  code.bind(done);
  code.ret();
}

void emit_give_pages(Emitter& code) {
  code.mov(edx, WEFT_SLOT(pool));
  code.sub(eax, edx);
  code.shr(eax, kPageBits);
  code.lock().add(WEFT_AT(rdx, PoolHead, free_pages), ecx);
  const Label again = code.here();
  code.mov(owner_of(rdx, rax), 0);
  code.inc(eax);
  code.dec(ecx);
  code.jnz(again);
  code.ret();
}

// For the heap rsi, and an entry of ecx bytes. Gives eax = a chunk of edi pages, or 0.
void take_chunk(Emitter& code) {
  const Label done = code.newLabel();
  code.mov(edi, 1);
  code.cmp(ecx, kPageSize - sizeof(layout::Chunk) + 1);
  code.sbb(edi, -1);  // 2 for an entry that is too large for one page
  code.push(rdi);
  code.mov(eax, WEFT_AT(rsi, Heap, pages));
  code.or_(eax, edi);
  code.mov(ecx, layout::kLargestChunkPages);
  code.cmp(eax, ecx);
  code.cmova(eax, ecx);
  code.bsr(ecx, eax);
  code.xor_(edi, edi);
  code.bts(edi, ecx);
  const Label again = code.here();
  code.mov(eax, edi);
  code.mov(ecx, WEFT_AT(rsi, Heap, pages));
  code.shr(ecx, kTableShareBits);
  call_routine(code, Routine::take_zeroed_pages);
  code.test(eax, eax);
  code.jnz(done);
  code.shr(edi, 1);
  code.cmp(edi, x86::dword_ptr(rsp));
  code.jae(again);
  code.bind(done);
  code.pop(rcx);
}

void emit_find_room(Emitter& code) {
  const Label grow = code.newLabel();
  const Label is_allowed = code.newLabel();
  const Label done = code.newLabel();
  code.push_all({rcx, rdx, rsi, rdi});
  code.mov(esi, edx);
  code.mov(edx, WEFT_AT(rsi, Heap, last));
  code.test(edx, edx);
  code.jz(grow);
  code.mov(eax, WEFT_AT(rdx, Chunk, end));
  code.lea(edi, x86::ptr(rax, rcx));
  code.cmp(edi, WEFT_AT(rdx, Chunk, limit));
  code.jbe(done);

  // What an instrument keeps is about one thread, so a stand-in must not pass it on.
  code.bind(grow);
  code.xor_(eax, eax);
  code.cmp(esi, code.map().instrument);
  code.jb(is_allowed);
  code.cmp(WEFT_SLOT(stand_in), layout::StandIn::no);
  code.jne(done);
  code.bind(is_allowed);
  take_chunk(code);
  code.test(eax, eax);
  code.jz(done);
  code.add(WEFT_AT(rsi, Heap, pages), edi);
  code.shl(edi, kPageBits);
  code.add(edi, eax);
  code.mov(WEFT_AT(rax, Chunk, limit), edi);
  code.lea(edi, x86::ptr(rax, sizeof(layout::Chunk)));
  code.mov(WEFT_AT(rax, Chunk, end), edi);
  static_assert(offsetof(layout::Heap, first) == offsetof(layout::Chunk, next));
  code.mov(edx, WEFT_AT(rsi, Heap, last));
  code.test(edx, edx);
  code.cmovz(edx, esi);
  code.mov(WEFT_AT(rdx, Chunk, next), eax);
  code.mov(WEFT_AT(rsi, Heap, last), eax);
  code.mov(eax, edi);
  code.bind(done);
  code.pop_all({rcx, rdx, rsi, rdi});
  code.ret();
}

void emit_find_tally(Emitter& code) {
  const Label is_in_pool = code.newLabel();
  const Label has_page = code.newLabel();
  const Label done = code.newLabel();
  code.cmp(eax, kPageSize);
  code.jae(is_in_pool);
  code.add(eax, WEFT_SLOT_OFFSET(counters));
  code.ret();

  const Mem page = in_slot_scaled(rsi, 2, WEFT_SLOT_OFFSET(tally_pages), 4);
  code.bind(is_in_pool);
  code.push_all({rcx, rdx, rsi, rdi});
  code.mov(esi, eax);
  code.shr(esi, kPageBits);
  code.and_(eax, kPageSize - 1);
  code.mov(edi, eax);
  code.mov(eax, page);
  code.test(eax, eax);
  code.jnz(has_page);
  code.mov(eax, 1);
  code.xor_(ecx, ecx);
  call_routine(code, Routine::take_zeroed_pages);
  code.mov(page, eax);
  code.test(eax, eax);
  code.jnz(has_page);
  code.inc(WEFT_SLOT(untallied));
  code.mov(eax, WEFT_SLOT_OFFSET(scratch.discarded_row));
  code.jmp(done);
  code.bind(has_page);
  code.add(eax, edi);
  code.bind(done);
  code.pop_all({rcx, rdx, rsi, rdi});
  code.ret();
}

// The old buckets run from rsi to edi. Each entry goes to the end of its new chain, which keeps their order.
void move_entries(Emitter& code, const IndexShape& shape) {
  const Label next_bucket = code.newLabel();
  const Label at_end = code.newLabel();
  const Label bucket = code.here();
  code.mov(ecx, in_slot(rsi, 0, 4));
  const Label entry = code.here();
  code.test(ecx, ecx);
  code.jz(next_bucket);
  shape.emit_hash();
  std::ignore = bucket_for(code, shape.index, rax);
  code.add(eax, shape.index);
  const Label link = code.here();
  code.mov(edx, in_slot(rax, 0, 4));
  code.test(edx, edx);
  code.jz(at_end);
  code.lea(eax, x86::ptr(rdx, static_cast<int32_t>(shape.link_offset)));
  code.jmp(link);
  code.bind(at_end);
  code.mov(in_slot(rax, 0, 4), ecx);
  code.mov(eax, in_slot(rcx, shape.link_offset, 4));
  code.mov(in_slot(rcx, shape.link_offset, 4), edx);
  code.mov(ecx, eax);
  code.jmp(entry);
  code.bind(next_bucket);
  code.add(esi, sizeof(uint32_t));
  code.cmp(esi, edi);
  code.jbe(bucket);
}

}  // namespace

void pages_left_by_ring(Emitter& code) {
  if (code.environment().geometry.rings_are_assured) {
    code.xor_(ecx, ecx);
  } else {
    code.shr(ecx, kRingShareBits);
  }
  code.mov(edx, WEFT_SLOT(pool));
  code.add(ecx, WEFT_AT(rdx, PoolHead, kept_for_tables));
}

void take_ring_pages(Emitter& code) {
  pages_left_by_ring(code);
  code.mov(eax, layout::pages_for(code.map().block_size));
  call_routine(code, Routine::take_pages);
}

void begin_entry(Emitter& code, uint32_t heap, const Label& no_memory) {
  code.push(rdx);
  code.mov(edx, heap);
  call_routine(code, Routine::find_room);
  code.pop(rdx);
  code.test(eax, eax);
  code.jz(no_memory);
}

void end_entry(Emitter& code, uint32_t heap, const asmjit::Operand& size, const Gp& spare) {
  code.mov(spare.r32(), WEFT_AT(heap, Heap, last));
  code.emit(Inst::kIdAdd, WEFT_AT(spare, Chunk, end), size);
}

Mem bucket_for(Emitter& code, uint32_t index, const Gp& hash) {
  static_assert(offsetof(layout::Index, first_bucket) == 0);
  code.and_(hash.r32(), WEFT_AT(index, Index, mask));
  code.add(hash.r32(), WEFT_AT(index, Index, distance));
  return in_slot(hash, index, 4);
}

// It is due when the entries are half as many as the buckets. If there is no memory then, it is tried again
// each time that the entries have doubled.
Label emit_index_growth(Emitter& code, const IndexShape& shape) {
  const uint32_t most_pages = layout::pages_for(sizeof(uint32_t) << shape.most_bits);
  const Mem mask = WEFT_AT(shape.index, Index, mask);
  const Mem distance = WEFT_AT(shape.index, Index, distance);
  const Label done = code.newLabel();
  const Label entry = code.here();
  code.push_all({rax, rcx, rdx, rsi, rdi, r8});
  code.mov(eax, WEFT_AT(shape.index, Index, entries));
  code.lea(ecx, x86::ptr(rax, 1));
  code.mov(WEFT_AT(shape.index, Index, entries), ecx);
  code.test(eax, ecx);
  code.jnz(done);
  code.shl(ecx, 3);
  code.cmp(ecx, mask);
  code.jbe(done);

  // r8d is the old number of pages, and edi the new one.
  code.mov(r8d, mask);
  code.add(r8d, sizeof(uint32_t));
  code.shr(r8d, kPageBits);
  code.mov(eax, most_pages);
  code.cmp(r8d, eax);
  code.jae(done);
  code.mov(edi, r8d);
  code.shl(edi, kIndexGrowthBits);
  code.cmp(edi, 1);
  code.adc(edi, 0);
  code.cmp(edi, eax);
  code.cmova(edi, eax);
  code.mov(eax, edi);
  code.mov(ecx, r8d);
  call_routine(code, Routine::take_zeroed_pages);
  code.test(eax, eax);
  code.jz(done);

  code.mov(esi, distance);
  code.add(esi, shape.index);
  code.sub(eax, shape.index);
  code.mov(distance, eax);
  code.shl(edi, kPageBits);
  code.lea(eax, x86::ptr(rdi, -static_cast<int32_t>(sizeof(uint32_t))));
  code.mov(edi, mask);
  code.mov(mask, eax);
  code.add(edi, esi);
  code.push(rsi);
  move_entries(code, shape);
  code.pop(rax);
  code.mov(ecx, r8d);
  code.test(ecx, ecx);
  code.jz(done);
  call_routine(code, Routine::give_pages);
  code.bind(done);
  code.pop_all({rax, rcx, rdx, rsi, rdi, r8});
  code.ret();
  return entry;
}

void count_for_probe(Emitter& code, uint32_t probe, size_t member) {
  if (probe > layout::kMaxProbes) code.fail(error("codegen.not_provided", {{"needs", "ProbeCounters"}}));
  const size_t offset = size_t{probe} * layout::kCountersStride + member;
  if (probe < layout::kProbesInSlot) return void(code.inc(in_slot(WEFT_SLOT_OFFSET(counters) + offset, 8)));
  code.push(rax);
  code.mov(eax, offset);
  call_routine(code, Routine::find_tally);
  code.inc(in_slot(rax, 0, 8));
  code.pop(rax);
}

void emit_pool_routines(Emitter& code, RoutineLabels& routines) {
  routines.begin(Routine::take_pages);
  emit_take_pages(code);
  routines.begin(Routine::take_zeroed_pages);
  emit_take_zeroed_pages(code);
  routines.begin(Routine::give_pages);
  emit_give_pages(code);
  routines.begin(Routine::find_room);
  emit_find_room(code);
  routines.begin(Routine::find_tally);
  emit_find_tally(code);
}

}  // namespace weft::codegen

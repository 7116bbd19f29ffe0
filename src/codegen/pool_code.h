// Code that keeps tables in memory from the pool: see layout/heap.h.
#pragma once

#include <functional>

#include "codegen/runtime.h"
#include "layout/pool.h"

#define WEFT_FIELD(type, member) \
  offsetof(::weft::layout::type, member), sizeof(std::declval<::weft::layout::type>().member)

namespace weft::codegen {

// `place` is a register, or the place of a Heap or an Index in the slot.
#define WEFT_AT(place, type, member) ::weft::codegen::field_at(place, WEFT_FIELD(type, member))

inline Mem field_at(const Gp& place, size_t offset, size_t size) { return in_slot(place, offset, size); }
inline Mem field_at(size_t place, size_t offset, size_t size) { return in_slot(place + offset, size); }

// For a ring that holds ecx pages: makes ecx the number that it must leave free. Overwrites edx.
void pages_left_by_ring(Emitter& code);
// Gives eax = a block for such a ring, or 0.
void take_ring_pages(Emitter& code);

// Gives eax = the place of ecx bytes of zeros, or jumps. It keeps all other registers.
void begin_entry(Emitter& code, uint32_t heap, const Label& no_memory);
// Shows that entry to the reader, and lets the next one begin behind it.
void end_entry(Emitter& code, uint32_t heap, const asmjit::Operand& size, const Gp& spare);

// Turns `hash`, whose two low bits do not count, into the base of its bucket.
Mem bucket_for(Emitter& code, uint32_t index, const Gp& hash);

struct IndexShape {
  uint32_t index = 0;  // its place
  uint32_t most_bits = 0;
  // From an entry's name to its link to the next.
  uint32_t link_offset = 0;
  // Sets eax from the entry that ecx names, and overwrites nothing else.
  std::function<void()> emit_hash;
};

// Emits a subroutine that counts a new entry, and makes the index larger when that is due. It keeps all
// registers, but a bucket must be found again.
Label emit_index_growth(Emitter& code, const IndexShape& shape);

// Adds one to a member of ProbeCounters. It keeps all registers.
void count_for_probe(Emitter& code, uint32_t probe, size_t member);

}  // namespace weft::codegen

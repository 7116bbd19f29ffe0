// Code that handles the nodes of call frames. The node at hand is always in ecx, and a link is the place of
// a word that names a node: a bucket, or another node's `next`.
#pragma once

#include <bit>

#include "codegen/pool_code.h"

#define WEFT_NODE(member) ::weft::codegen::in_frame_node(WEFT_FIELD(FrameNode, member))

namespace weft::codegen {

// The place of the node named 0.
constexpr uint32_t kFrameBase = WEFT_SLOT_OFFSET(special_frames);

inline Mem in_frame_node(size_t offset, size_t size) { return in_slot(x86::rcx, kFrameBase + offset, size); }

inline Mem more_of_node(uint32_t index) {
  return part_of(WEFT_NODE(more_values), index * sizeof(uint64_t), 8);
}

// Adds to a member of the ProbeCounters of the node's probe. It keeps all registers.
inline void count_for_node(Emitter& code, size_t member, int32_t step = 1) {
  code.push(rax);
  code.movzx(eax, WEFT_NODE(probe));
  code.imul(eax, eax, layout::kCountersStride);
  code.add(eax, member);
  call_routine(code, Routine::find_tally);
  code.add(in_slot(rax, 0, 8), step);
  code.pop(rax);
}

// The calls inside it have ended too, or are another fiber's.
inline void end_call(Emitter& code, const Gp& spare) {
  code.and_(WEFT_NODE(saved), ~layout::kFrameOpen);
  code.mov(spare.r32(), WEFT_NODE(outer));
  code.mov(WEFT_SLOT(frames.top), spare.r32());
}

// For a node whose place on the stack another call has taken.
inline void end_call_if_it_strayed(Emitter& code, const Gp& spare) {
  const Label done = code.newLabel();
  code.test(WEFT_NODE(saved), layout::kFrameOpen);
  code.jz(done);
  end_call(code, spare);
  count_for_node(code, offsetof(layout::ProbeCounters, unwound));
  count_for_node(code, offsetof(layout::ProbeCounters, strays));
  code.bind(done);
}

// Neighbours in a page of a stack get neighbouring buckets, so that a shallow stack touches few cache lines.
inline void hash_frame_key(Emitter& code, const Gp& to, const Gp& key) {
  code.mov(to, key);
  code.shr(to, 12);
  code.imul(to.r32(), to.r32(), static_cast<int32_t>(layout::kFramePageMultiplier));
  code.shr(to.r32(), 11);
  code.add(to.r32(), key.r32());
  code.shr(to.r32(), 2);
}

inline void find_bucket(Emitter& code, const Gp& link, const Gp& key) {
  hash_frame_key(code, link, key);
  std::ignore = bucket_for(code, WEFT_SLOT_OFFSET(frames.index), link);
  code.add(link.r32(), WEFT_SLOT_OFFSET(frames.index));
}

// Moves the node that `link` names from its chain to the free list.
inline void release_node(Emitter& code, const Gp& link, const Gp& spare) {
  code.mov(spare.r32(), WEFT_NODE(next));
  code.mov(in_slot(link, 0, 4), spare.r32());
  code.mov(spare.r32(), WEFT_SLOT(frames.free));
  code.mov(WEFT_NODE(next), spare.r32());
  code.mov(WEFT_SLOT(frames.free), ecx);
}

// For a call that returns. If it has been counted as unwound, the longjmp only went to another fiber.
inline void take_back_unwinding(Emitter& code) {
  const Label done = code.newLabel();
  code.btr(WEFT_NODE(saved), std::countr_zero(layout::kFrameUnwound));
  code.jnc(done);
  count_for_node(code, offsetof(layout::ProbeCounters, unwound), -1);
  count_for_node(code, offsetof(layout::ProbeCounters, strays));
  code.bind(done);
}

struct ChainWalk {
  Label pass;      // go on behind the node
  Label released;  // go on with the node that took its place
};

// Runs the code of `visit` for each node from `link` on. That code passes the node by falling through.
template <typename Visit>
void walk_chain(Emitter& code, const Gp& link, const Gp& steps_left, Visit visit) {
  const ChainWalk walk{code.newLabel(), code.newLabel()};
  const Label done = code.newLabel();
  code.mov(steps_left.r32(), layout::kMaxFrameChain);
  const Label again = code.here();
  code.mov(ecx, in_slot(link, 0, 4));
  code.test(ecx, ecx);
  code.jz(done);
  visit(walk);
  code.bind(walk.pass);
  code.lea(link.r32(), x86::ptr(rcx, static_cast<int32_t>(kFrameBase + offsetof(layout::FrameNode, next))));
  code.bind(walk.released);
  code.dec(steps_left.r32());
  code.jnz(again);
  code.bind(done);
}

}  // namespace weft::codegen

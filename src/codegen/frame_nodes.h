// Code that handles the nodes of call frames. The node at hand is always in ecx, and a link is the place of
// a word that names a node: a bucket, or another node's `next`.
#pragma once

#include <bit>

#include "codegen/emitter.h"

#define WEFT_NODE(code, member)                                                                   \
  ::weft::codegen::in_slot(::asmjit::x86::rcx,                                                    \
                           (code).map().frame_pool + offsetof(::weft::layout::FrameNode, member), \
                           sizeof(::weft::layout::FrameNode::member))

// `place` is from find_counters.
#define WEFT_COUNTER(place, member) \
  ::weft::codegen::in_slot(place,   \
                           WEFT_SLOT_OFFSET(probes) + offsetof(::weft::layout::ProbeCounters, member), 8)

namespace weft::codegen {

// A word of the second pool.
inline Mem more_of_node(Emitter& code, uint32_t index) {
  static_assert(layout::kFrameValuesScale == 1 << 1);
  return in_slot_scaled(x86::rcx, 1, code.map().frame_values + index * sizeof(uint64_t), 8);
}

// Of the node's probe.
inline void find_counters(Emitter& code, const Gp& place) {
  code.movzx(place.r32(), WEFT_NODE(code, probe));
  code.imul(place.r32(), place.r32(), sizeof(layout::ProbeCounters));
}

// The calls inside it have ended too, or are another fiber's.
inline void end_call(Emitter& code, const Gp& spare) {
  code.and_(WEFT_NODE(code, saved), ~layout::kFrameOpen);
  code.mov(spare.r32(), WEFT_NODE(code, outer));
  code.mov(WEFT_SLOT(frames.top), spare.r32());
}

// For a node whose place on the stack another call has taken.
inline void end_call_if_it_strayed(Emitter& code, const Gp& spare) {
  const Label done = code.newLabel();
  code.test(WEFT_NODE(code, saved), layout::kFrameOpen);
  code.jz(done);
  end_call(code, spare);
  find_counters(code, spare);
  code.inc(WEFT_COUNTER(spare.r64(), unwound));
  code.inc(WEFT_COUNTER(spare.r64(), strays));
  code.bind(done);
}

// Neighbours on a stack get neighbouring buckets, so that a shallow stack touches few pages.
inline void find_bucket(Emitter& code, const Gp& link, const Gp& key) {
  code.mov(link, key);
  code.shr(link, layout::kFrameBucketBits);
  code.add(link.r32(), key.r32());
  code.shr(link.r32(), 2);
  code.and_(link.r32(), ((1U << layout::kFrameBucketBits) - 1) * sizeof(uint32_t));
  code.add(link.r32(), code.map().frame_buckets);
}

// Moves the node that `link` names from its chain to the free list.
inline void release_node(Emitter& code, const Gp& link, const Gp& spare) {
  code.mov(spare.r32(), WEFT_NODE(code, next));
  code.mov(in_slot(link, 0, 4), spare.r32());
  code.mov(spare.r32(), WEFT_SLOT(frames.free));
  code.mov(WEFT_NODE(code, next), spare.r32());
  code.mov(WEFT_SLOT(frames.free), ecx);
}

// For a call that returns. If it has been counted as unwound, the longjmp only went to another fiber.
inline void take_back_unwinding(Emitter& code, const Gp& spare) {
  const Label done = code.newLabel();
  code.btr(WEFT_NODE(code, saved), std::countr_zero(layout::kFrameUnwound));
  code.jnc(done);
  find_counters(code, spare);
  code.dec(WEFT_COUNTER(spare.r64(), unwound));
  code.inc(WEFT_COUNTER(spare.r64(), strays));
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
  code.lea(link.r32(),
           x86::ptr(rcx, static_cast<int32_t>(code.map().frame_pool + offsetof(layout::FrameNode, next))));
  code.bind(walk.released);
  code.dec(steps_left.r32());
  code.jnz(again);
  code.bind(done);
}

}  // namespace weft::codegen

// Code that handles the nodes of call frames. The node at hand is always in ecx, and a link is the place of
// a word that names a node: a bucket, or another node's `next`.
#pragma once

#include "codegen/emitter.h"

#define WEFT_NODE(code, member)                                                                   \
  ::weft::codegen::in_slot(::asmjit::x86::rcx,                                                    \
                           (code).map().frame_pool + offsetof(::weft::layout::FrameNode, member), \
                           sizeof(::weft::layout::FrameNode::member))

namespace weft::codegen {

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

#include "layout/dropped_frames.h"

#include <algorithm>
#include <utility>

#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

// As codegen::find_bucket has it.
uint32_t frame_bucket_of(uint64_t key) {
  return (static_cast<uint32_t>((key >> kFrameBucketBits) + key) >> 4) & ((1U << kFrameBucketBits) - 1);
}

}  // namespace

// Goes by the pool and not by the buckets, whose untouched pages a read would allocate.
void drop_call_frames(std::span<uint8_t> slot, const SlotGeometry& geometry,
                      std::span<const uint32_t> frames) {
  if (!geometry.call_frames) return;
  const SlotMap map(geometry);
  FrameState& state = reinterpret_cast<SlotHead*>(slot.data())->frames;
  auto* const buckets = reinterpret_cast<uint32_t*>(slot.data() + map.frame_buckets);
  auto* const nodes = reinterpret_cast<FrameNode*>(slot.data() + map.frame_pool);
  const uint32_t end = kFirstFrame + std::min(state.used, kFramePoolSize - kFirstFrame);

  const auto is_dropped = [&](uint32_t name) {
    return name >= kFirstFrame && name < end &&
           std::ranges::binary_search(frames, nodes[name / sizeof(FrameNode)].frame);
  };
  const auto skip_dropped = [&](uint32_t& link) {
    for (uint32_t step = 0; step < kMaxFrameChain && is_dropped(link); step++)
      link = nodes[link / sizeof(FrameNode)].outer;
  };
  skip_dropped(state.top);
  for (uint32_t name = kFirstFrame; name < end; name += sizeof(FrameNode))
    skip_dropped(nodes[name / sizeof(FrameNode)].outer);

  for (uint32_t name = kFirstFrame; name < end; name += sizeof(FrameNode)) {
    FrameNode& node = nodes[name / sizeof(FrameNode)];
    if (!is_dropped(name)) continue;
    node.saved = 0;
    // A node that is free already is in no chain.
    uint32_t* link = &buckets[frame_bucket_of(node.key)];
    for (uint32_t step = 0; step < kMaxFrameChain; step++) {
      const uint32_t next = *link;
      if (next == 0 || next == name || next >= end) break;
      link = &nodes[next / sizeof(FrameNode)].next;
    }
    if (*link != name) continue;
    *link = std::exchange(node.next, std::exchange(state.free, name));
    if (node.handler != 0) state.pending--;
  }
}

}  // namespace weft::layout

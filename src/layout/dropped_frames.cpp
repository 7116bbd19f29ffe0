#include "layout/dropped_frames.h"

#include <algorithm>
#include <utility>

#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

constexpr size_t kFrameHeap = offsetof(SlotHead, frames.nodes);
constexpr size_t kFrameIndex = offsetof(SlotHead, frames.index);
constexpr uint32_t kFrameBase = offsetof(SlotHead, special_frames);

// As codegen::hash_frame_key has it.
uint32_t hash_frame_key(uint64_t key) {
  return ((static_cast<uint32_t>(key >> 12) * kFramePageMultiplier >> 11) + static_cast<uint32_t>(key)) >> 2;
}

FrameNode* node_named(const Slot& slot, uint32_t name) {
  return name > kDiscardedFrame ? slot.find<FrameNode>(uint64_t{kFrameBase} + name) : nullptr;
}

template <typename Visit>
void for_each_node(const Slot& slot, Visit visit) {
  for (const Slot::Entries& entries : slot.entries_of(kFrameHeap, kMaxFrames * sizeof(FrameNode))) {
    for (size_t offset = 0; offset + sizeof(FrameNode) <= entries.bytes.size(); offset += sizeof(FrameNode)) {
      visit(static_cast<uint32_t>(entries.place + offset - kFrameBase),
            *reinterpret_cast<FrameNode*>(&entries.bytes[offset]));
    }
  }
}

// Null for a node that is free, and so in no chain.
uint32_t* link_to(const Slot& slot, uint32_t name, uint64_t key) {
  const Index& index = slot.as<SlotHead>().frames.index;
  auto* link = slot.find<uint32_t>(kFrameIndex + index.distance + (hash_frame_key(key) & index.mask));
  for (uint32_t step = 0; step < kMaxFrameChain && link != nullptr; step++) {
    if (*link == name) return link;
    FrameNode* next = node_named(slot, *link);
    link = next != nullptr ? &next->next : nullptr;
  }
  return nullptr;
}

}  // namespace

void drop_call_frames(const Slot& slot, std::span<const uint32_t> frames) {
  FrameState& state = slot.as<SlotHead>().frames;
  const auto is_dropped = [&](const FrameNode* node) {
    return node != nullptr && std::ranges::binary_search(frames, node->frame);
  };
  const auto skip_dropped = [&](uint32_t& link) {
    for (uint32_t step = 0; step < kMaxFrameChain; step++) {
      const FrameNode* node = node_named(slot, link);
      if (!is_dropped(node)) return;
      link = node->outer;
    }
  };
  skip_dropped(state.top);
  for_each_node(slot, [&](uint32_t /*name*/, FrameNode& node) { skip_dropped(node.outer); });

  for_each_node(slot, [&](uint32_t name, FrameNode& node) {
    if (!is_dropped(&node)) return;
    node.saved = 0;
    uint32_t* link = link_to(slot, name, node.key);
    if (link == nullptr) return;
    *link = std::exchange(node.next, std::exchange(state.free, name));
    if (node.handler != 0) state.pending--;
  });
}

void drop_all_call_frames(const Slot& slot) {
  slot.give_back_table(kFrameHeap, kFrameIndex);
  slot.as<SlotHead>().frames = {};
}

}  // namespace weft::layout

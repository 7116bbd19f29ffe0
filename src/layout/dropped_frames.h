#pragma once

#include <span>

#include "layout/thread_slot.h"

namespace weft::layout {

// Frees the nodes of the call frames with these ids, which are sorted. The slot's thread must be stopped
// outside any probe body.
void drop_call_frames(std::span<uint8_t> slot, const SlotGeometry& geometry,
                      std::span<const uint32_t> frames);

}  // namespace weft::layout

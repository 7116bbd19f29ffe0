#pragma once

#include <span>

#include "layout/slot.h"

namespace weft::layout {

// Frees the nodes of the call frames with these ids, which are sorted. The slot's thread must be stopped
// outside any probe body.
void drop_call_frames(const Slot& slot, std::span<const uint32_t> frames);
// The same for all of them, whose memory goes back to the pool.
void drop_all_call_frames(const Slot& slot);

}  // namespace weft::layout

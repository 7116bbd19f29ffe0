// The reading side of a flight recorder's ring.
//
// The ring has two banks, and its writer goes round one of them, over its own oldest blocks. When it starts a
// block and finds that SharedHeader::freeze has a new time, it changes to the other bank. So what led up to
// that time stays as it is until it has been copied, and the writer neither waits nor drops anything. It
// spares the block at which it left that bank, whose last records the previous snapshot did not take.
// A position gets its memory from the pool when it is first reached, and is passed over while there is none.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "layout/ring_stamp.h"
#include "layout/slot.h"

namespace weft::layout {

// Blocks that followed each other, oldest first. Their bytes are as the target left them, and unchecked.
struct RingHistory {
  struct Block {
    RingPlace place;
    Bytes records;
  };

  uint64_t records_before = 0;
  uint32_t marks_before = 0;  // among those
  std::vector<Block> blocks;
};

// Copies the latest blocks that reach the time `ticks` without a gap, back to record number `first_wanted`.
RingHistory copy_history(const Slot& slot, const SlotGeometry& geometry, RuntimeAddress address,
                         uint64_t ticks, uint64_t first_wanted);

}  // namespace weft::layout

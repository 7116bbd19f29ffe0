#include "layout/thread_slot.h"

#include <algorithm>
#include <bit>

#include "layout/shared_header.h"
#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

constexpr uint64_t kLargestBlock = 64 << 10;
constexpr uint64_t kPreferredBlockCount = 64;

}  // namespace

SlotMap::SlotMap(const SlotGeometry& geometry) {
  const auto take = [this](uint64_t bytes) {
    const uint32_t start = size;
    size += static_cast<uint32_t>(round_up(bytes, kPageSize));
    return start;
  };
  instrument = uint32_t{offsetof(SlotHead, totals)} + geometry.totals_in_slot;
  take(instrument + geometry.instrument_size);
  if (geometry.ring_size != 0) {
    block_size = static_cast<uint32_t>(
        std::clamp(std::bit_floor(geometry.ring_size / kPreferredBlockCount), kMaxRecordSize, kLargestBlock));
    block_count = static_cast<uint32_t>(geometry.ring_size / block_size);
    if (block_size > kOwnBlockSize) block_count += kOwnBlocks;
    block_count_with_reserve = block_count + kRingReserve / block_size;
    block_log_entries = std::bit_ceil(block_count_with_reserve);
    // A bank also keeps one block from its last use.
    if (geometry.overwrites) bank_blocks = block_count / 2 + 1;
    block_log = take(geometry.overwrites ? 2 * sizeof(FlightBlock) * bank_blocks
                                         : sizeof(BlockEntry) * block_log_entries);
    own_blocks = take(uint64_t{kOwnBlocks} * kOwnBlockSize);
  }
}

uint64_t SlotGeometry::slot_size() const { return SlotMap(*this).size; }

uint64_t SlotGeometry::offset_of_slot(uint64_t slot) const {
  return kSharedHeaderSize + common_area_size + stub_room + slot * slot_size();
}

bool ring_has_room(std::span<const uint8_t> slot, const SlotGeometry& geometry) {
  if (load_shared<uint32_t>(slot, offsetof(SlotHead, ring.abandoned)) != 0) return true;
  if (load_shared<uint8_t>(slot, offsetof(SlotHead, stand_in)) == static_cast<uint8_t>(StandIn::waits))
    return false;
  const auto read = load_shared<uint32_t>(slot, offsetof(SlotHead, ring.read));
  const uint32_t in_use = load_shared<uint32_t>(slot, offsetof(SlotHead, ring.begun)) - read;
  const SlotMap map(geometry);
  const bool is_starved = load_shared<uint32_t>(slot, offsetof(SlotHead, ring.is_starved)) != 0;
  // Waiting for half the ring keeps stops rare. No wait would cure a count that is impossible.
  return in_use <= (is_starved ? 1 : map.block_count / 2) || in_use > map.block_count_with_reserve;
}

}  // namespace weft::layout

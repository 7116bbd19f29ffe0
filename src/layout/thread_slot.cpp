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
  take(sizeof(SlotHead));
  instrument = take(geometry.instrument_size);
  if (geometry.keyed_tables) {
    key_index = take(sizeof(uint32_t) << kKeyIndexBits);
    key_arena = take(kKeyArenaSize);
  }
  if (geometry.call_frames) {
    frame_buckets = take(sizeof(uint32_t) << kFrameBucketBits);
    frame_pool = take(kFramePoolSize);
    frame_values = take(kFramePoolSize * kFrameValuesScale);
  }
  blocks = size;
  if (geometry.ring_size == 0) return;
  block_size = static_cast<uint32_t>(
      std::clamp(std::bit_floor(geometry.ring_size / kPreferredBlockCount), kMaxRecordSize, kLargestBlock));
  block_count = static_cast<uint32_t>(geometry.ring_size / block_size);
  block_count_with_reserve = block_count + kRingReserve / block_size;
  block_log_entries = std::bit_ceil(block_count_with_reserve);
  // The block that a bank keeps from its last use lies in the reserve.
  if (geometry.overwrites) bank_blocks = block_count / 2 + 1;
  block_log = take(block_log_entries * (geometry.overwrites ? sizeof(FlightBlock) : sizeof(BlockEntry)));
  blocks = take(geometry.ring_size + kRingReserve);
}

uint64_t SlotGeometry::slot_size() const { return SlotMap(*this).size; }

uint64_t SlotGeometry::offset_of_slot(uint64_t slot) const {
  return kSharedHeaderSize + common_area_size + slot * slot_size();
}

uint64_t SlotGeometry::ring_offset() const { return SlotMap(*this).blocks; }

void initialise_slot(std::span<uint8_t> slot, const SlotGeometry& /*geometry*/, RuntimeAddress address) {
  reinterpret_cast<ThreadState*>(slot.data())->self = address.value;
}

bool ring_has_room(std::span<const uint8_t> slot, const SlotGeometry& geometry) {
  if (load_shared<uint32_t>(slot, offsetof(SlotHead, ring.abandoned)) != 0) return true;
  const auto read = load_shared<uint32_t>(slot, offsetof(SlotHead, ring.read));
  const uint32_t in_use = load_shared<uint32_t>(slot, offsetof(SlotHead, ring.begun)) - read;
  const SlotMap map(geometry);
  // Waiting for half the ring keeps stops rare. No wait would cure a count that is impossible.
  return in_use <= map.block_count / 2 || in_use > map.block_count_with_reserve;
}

}  // namespace weft::layout

#include <algorithm>

#include "layout/slot_layout.h"
#include "layout/slot_readers.h"

namespace weft::layout {
namespace {

constexpr size_t kMinRecordSize = round_up(sizeof(RecordHeader), kRecordAlignment);

// The length of the whole, well-framed records at the start of `bytes`, ending once it reaches `wanted`.
size_t whole_records(ByteView bytes, size_t wanted) {
  size_t length = 0;
  while (length < wanted && bytes.size() - length >= kMinRecordSize) {
    uint16_t size = 0;
    std::memcpy(&size, bytes.data() + length + offsetof(RecordHeader, size), sizeof size);
    if (size < kMinRecordSize || size > kMaxRecordSize || size % kRecordAlignment != 0) break;
    if (size > bytes.size() - length) break;
    length += size;
  }
  return length;
}

void store_shared(std::span<uint8_t> slot, size_t offset, uint32_t value) {
  __atomic_store_n(reinterpret_cast<uint32_t*>(slot.data() + offset), value, __ATOMIC_RELEASE);
}

}  // namespace

RingReader::RingReader(Slot slot, const SlotGeometry& geometry, RuntimeAddress address)
    : slot_(slot), geometry_(geometry), tag_(slot_tag(address.value)) {}

RingReader::Progress RingReader::read(Bytes& records, size_t limit) {
  stretches_.clear();
  if (corrupt_) return {.corrupt = true};
  if (geometry_.ring_size == 0) return {};
  const SlotMap map(geometry_);
  // Whatever is in a later block was stamped after this load.
  const auto begun = load_shared<uint32_t>(slot_.head(), offsetof(SlotHead, ring.begun));
  if (begun - block_ > map.block_count_with_reserve) return give_up();

  while (block_ != begun) {
    // If the block is still open after `head` was loaded, `head` lies in it.
    const auto head = load_shared<uint64_t>(slot_.head(), offsetof(SlotHead, ring.head));
    const size_t entry = map.block_log + (block_ % map.block_log_entries) * sizeof(BlockEntry);
    const auto closed_at = load_shared<uint32_t>(slot_.head(), entry + offsetof(BlockEntry, end));
    const auto begin = load_shared<uint32_t>(slot_.head(), entry + offsetof(BlockEntry, begin));
    const uint32_t end = closed_at != 0 ? closed_at : static_cast<uint32_t>(head);
    if (begin < map.own_blocks || end - begin > map.block_size || end - begin < taken_) return give_up();
    const ByteView block = slot_.at(begin, end - begin);
    if (block.data() == nullptr) return give_up();

    const RingPlace place{tag_, block_, begin, begin + taken_};
    const bool is_whole = take(block.subspan(taken_), records, limit);
    stretches_.push_back({place, begin + taken_ - place.offset});
    if (!is_whole) return give_up();
    if (begin + taken_ < end) return {.caught_up = false, .more_to_read = true};
    if (closed_at == 0) return {.caught_up = head == end};
    taken_ = 0;
    slot_.give_back(begin, map.block_size);
    store_shared(slot_.head(), offsetof(SlotHead, ring.read), ++block_);
  }
  return {};
}

// The frames are checked in the copy, which the target cannot change any more.
bool RingReader::take(ByteView published, Bytes& records, size_t limit) {
  const size_t start = records.size();
  if (start >= limit) return true;
  const size_t wanted = std::min(published.size(), limit - start);
  append(records, published.first(std::min(published.size(), wanted + kMaxRecordSize)));
  const size_t length = whole_records(ByteView(records).subspan(start), wanted);
  records.resize(start + length);
  taken_ += static_cast<uint32_t>(length);
  return length >= wanted;
}

RingReader::Progress RingReader::give_up() {
  corrupt_ = true;
  store_shared(slot_.head(), offsetof(SlotHead, ring.abandoned), 1);
  return {.corrupt = true};
}

}  // namespace weft::layout

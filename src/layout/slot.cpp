#include "layout/slot.h"

#include <algorithm>

#include "layout/slot_layout.h"

namespace weft::layout {

Slot::Slot(std::span<uint8_t> head, Pool pool, const SlotGeometry& geometry, uint32_t number)
    : head_(head),
      pool_(pool),
      pool_place_(static_cast<uint32_t>(geometry.offset_of_pool() - geometry.offset_of_slot(number))),
      number_(number),
      totals_size_(geometry.totals_in_slot) {}

std::span<uint8_t> Slot::totals() const { return head_.subspan(offsetof(SlotHead, totals), totals_size_); }

std::span<uint8_t> Slot::at(uint64_t place, uint64_t size) const {
  const bool is_in_pool = place >= pool_place_;
  const std::span<uint8_t> part = is_in_pool ? pool_.bytes() : head_;
  const uint64_t offset = is_in_pool ? place - pool_place_ : place;
  if (offset % sizeof(uint32_t) != 0 || offset > part.size() || size > part.size() - offset) return {};
  return part.subspan(offset, size);
}

std::vector<Slot::Entries> Slot::entries_of(size_t heap, uint64_t most_bytes) const {
  std::vector<Entries> found;
  auto place = load_shared<uint32_t>(head_, heap + offsetof(Heap, first));
  // A chunk that is not the last is at least a quarter full.
  for (uint64_t left = 4 * uint64_t{pages_for(most_bytes)} + 1; left > 0 && place >= pool_place_; left--) {
    const ByteView chunk = at(place, sizeof(Chunk));
    if (chunk.empty() || place % kPageSize != 0) break;
    // If there is a next one, this one's end is final.
    const auto next = load_shared<uint32_t>(chunk, offsetof(Chunk, next));
    const uint32_t begin = place + uint32_t{sizeof(Chunk)};
    const uint32_t size = load_shared<uint32_t>(chunk, offsetof(Chunk, end)) - begin;
    if (size > kLargestChunkPages * kPageSize || size > most_bytes || size % sizeof(uint64_t) != 0) break;
    found.push_back({begin, at(begin, size)});
    most_bytes -= size;
    place = next;
  }
  return found;
}

std::optional<uint32_t> Slot::take(uint64_t size) const {
  const std::optional<uint32_t> first = pool_.take(owner_for(number_), pages_for(size));
  if (!first) return std::nullopt;
  as<SlotHead>().has_pages = 1;
  return static_cast<uint32_t>(pool_place_ + *first * kPageSize);
}

void Slot::give_back(uint32_t place, uint64_t size) const {
  if (place >= pool_place_)
    pool_.give_back(owner_for(number_), static_cast<uint32_t>((place - pool_place_) / kPageSize),
                    pages_for(size));
}

void Slot::give_back_table(size_t heap, size_t index) const {
  for (const Entries& entries : entries_of(heap, pool_.bytes().size())) {
    const uint32_t place = entries.place - uint32_t{sizeof(Chunk)};
    const uint32_t size = find<Chunk>(place)->limit - place;
    give_back(place, std::min<uint64_t>(size, kLargestChunkPages * kPageSize));
  }
  const Index buckets = std::exchange(*find<Index>(index), {});
  if (buckets.mask != 0) give_back(static_cast<uint32_t>(index + buckets.distance), buckets.mask);
  *find<Heap>(heap) = {};
}

void Slot::initialise(RuntimeAddress address) const {
  auto& head = as<SlotHead>();
  head.thread.self = address.value;
  head.thread.slot = number_;
  head.pool = pool_place_;
}

Result<Mapping> map_pool(int file, const SlotGeometry& geometry) {
  return Mapping::shared(file, geometry.offset_of_pool(), geometry.pool_capacity);
}

Result<Mapping> map_slot(int file, const SlotGeometry& geometry, uint32_t number) {
  return Mapping::shared(file, geometry.offset_of_slot(number), geometry.slot_size());
}

}  // namespace weft::layout

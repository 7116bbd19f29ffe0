#include "layout/flight_ring.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

class FlightBlocks {
 public:
  struct Listed {
    FlightBlock entry;
    uint32_t index;
    uint32_t begin;
    ByteView records;
  };

  FlightBlocks(const Slot& slot, const SlotGeometry& geometry) : slot_(slot), map_(geometry) {}

  [[nodiscard]] std::vector<Listed> newest_first() const {
    std::vector<Listed> blocks;
    for (uint32_t index = 0; index < 2 * map_.bank_blocks; index++) {
      if (const std::optional<Listed> block = list(index)) blocks.push_back(*block);
    }
    std::ranges::sort(blocks, std::greater(), [](const Listed& block) { return block.entry.number; });
    return blocks;
  }

  // Whether all that was read from the block so far is still its own.
  [[nodiscard]] bool is_intact(const Listed& block) const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return word<uint64_t>(block.index, offsetof(FlightBlock, number)) == block.entry.number;
  }

 private:
  template <typename Word>
  [[nodiscard]] Word word(uint32_t index, size_t offset) const {
    return load_shared<Word>(slot_.head(), map_.block_log + index * sizeof(FlightBlock) + offset);
  }

  [[nodiscard]] std::optional<Listed> list(uint32_t index) const {
    FlightBlock entry{word<uint64_t>(index, offsetof(FlightBlock, number))};
    if (entry.number == 0) return std::nullopt;
    // If the block is still open after `head` was loaded, `head` lies in it.
    const auto head =
        static_cast<uint32_t>(load_shared<uint64_t>(slot_.head(), offsetof(SlotHead, ring.head)));
    entry.end = word<uint32_t>(index, offsetof(FlightBlock, end));
    entry.closed_ticks =
        entry.end != 0 ? word<uint64_t>(index, offsetof(FlightBlock, closed_ticks)) : UINT64_MAX;
    entry.records_before = word<uint64_t>(index, offsetof(FlightBlock, records_before));
    entry.marks_before = word<uint32_t>(index, offsetof(FlightBlock, marks_before));
    const auto begin = word<uint32_t>(index, offsetof(FlightBlock, begin));
    const uint32_t size = (entry.end != 0 ? entry.end : head) - begin;
    if (size > map_.block_size) return std::nullopt;
    return Listed{entry, index, begin, slot_.at(begin, size)};
  }

  Slot slot_;
  SlotMap map_;
};

}  // namespace

RingHistory copy_history(const Slot& slot, const SlotGeometry& geometry, RuntimeAddress address,
                         uint64_t ticks, uint64_t first_wanted) {
  const FlightBlocks ring(slot, geometry);
  RingHistory history;
  std::optional<uint64_t> next_number;
  for (const FlightBlocks::Listed& block : ring.newest_first()) {
    const bool is_later = read_at<uint64_t>(block.records, 0).value_or(UINT64_MAX) > ticks;
    const bool is_wanted = !is_later || !history.blocks.empty();
    Bytes records = is_wanted ? Bytes(block.records.begin(), block.records.end()) : Bytes();
    if (!ring.is_intact(block)) continue;
    if (is_wanted) {
      const bool gap_follows = next_number && *next_number != block.entry.number + 1;
      if (gap_follows && (!history.blocks.empty() || block.entry.closed_ticks < ticks)) break;
      const auto number = static_cast<uint32_t>(block.entry.number - 1);
      history.blocks.push_back(
          {{slot_tag(address.value), number, block.begin, block.begin}, std::move(records)});
    }
    next_number = block.entry.number;
    history.records_before = block.entry.records_before;
    history.marks_before = block.entry.marks_before;
    if (history.records_before <= first_wanted && is_wanted) break;
  }
  std::ranges::reverse(history.blocks);
  return history;
}

}  // namespace weft::layout

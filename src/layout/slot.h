// Weft's view of all that a thread reaches through GS: its slot, and the pool.
#pragma once

#include <span>
#include <vector>

#include "base/mapping.h"
#include "layout/pool.h"
#include "layout/thread_slot.h"

namespace weft::layout {

// Whatever the target has written, its methods stay inside that memory and end soon.
class Slot {
 public:
  Slot() = default;
  Slot(std::span<uint8_t> head, Pool pool, const SlotGeometry& geometry, uint32_t number);

  [[nodiscard]] std::span<uint8_t> head() const { return head_; }
  // Those that are in the slot.
  [[nodiscard]] std::span<uint8_t> totals() const;
  template <typename T>
  [[nodiscard]] T& as() const {
    return *reinterpret_cast<T*>(head_.data());
  }

  // Empty unless all of it is in the slot or in the pool, and aligned for 32-bit words.
  [[nodiscard]] std::span<uint8_t> at(uint64_t place, uint64_t size) const;
  // Null in the same cases.
  template <typename T>
  [[nodiscard]] T* find(uint64_t place) const {
    return place % alignof(T) == 0 ? reinterpret_cast<T*>(at(place, sizeof(T)).data()) : nullptr;
  }

  struct Entries {
    uint32_t place = 0;
    std::span<uint8_t> bytes;
  };
  // Of the Heap at that place, oldest first. They have at most `most_bytes` together.
  [[nodiscard]] std::vector<Entries> entries_of(size_t heap, uint64_t most_bytes) const;

  // The place of fresh memory, which may hold anything.
  [[nodiscard]] std::optional<uint32_t> take(uint64_t size) const;
  void give_back(uint32_t place, uint64_t size) const;
  // Empties the Heap and the Index at these places. The thread must be at rest.
  void give_back_table(size_t heap, size_t index) const;

  // For a slot that is all zero, and at `address` in the target.
  void initialise(RuntimeAddress address) const;

 private:
  std::span<uint8_t> head_;
  Pool pool_;
  uint32_t pool_place_ = 0;
  uint32_t number_ = 0;
  uint32_t totals_size_ = 0;
};

constexpr PageOwner owner_for(uint32_t slot) { return static_cast<PageOwner>(slot + 1); }

// These map a part of the shared file into weft.
Result<Mapping> map_pool(int file, const SlotGeometry& geometry);
Result<Mapping> map_slot(int file, const SlotGeometry& geometry, uint32_t number);

}  // namespace weft::layout

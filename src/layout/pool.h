// The pages that a process's threads share out among themselves, for ring blocks and tables. A page is taken
// by one compare-and-swap on its owner, so a thread that stops or dies in a probe holds nobody up.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/address.h"

namespace weft::layout {

// 0 for a free page; else a slot's number plus 1, or kNotForThreads.
using PageOwner = uint16_t;
constexpr PageOwner kNotForThreads = UINT16_MAX;

// Starts the pool. A PageOwner for each page of the pool's capacity follows it.
struct alignas(64) PoolHead {
  uint32_t pages;  // that the target has mapped
  int32_t free_pages;
  uint32_t kept_for_tables;  // rings leave this many free
};

constexpr uint32_t pages_for(uint64_t bytes) {
  return static_cast<uint32_t>(round_up(bytes, kPageSize) / kPageSize);
}

// The pages that the head and the owners take.
constexpr uint32_t pool_overhead(uint64_t capacity) {
  return pages_for(sizeof(PoolHead) + pages_for(capacity) * sizeof(PageOwner));
}

// Weft's side of it. Whatever the target has written there, this stays inside `bytes`.
class Pool {
 public:
  Pool() = default;
  explicit Pool(std::span<uint8_t> bytes) : bytes_(bytes) {}

  [[nodiscard]] std::span<uint8_t> bytes() const { return bytes_; }

  // The first of `count` pages in a row.
  [[nodiscard]] std::optional<uint32_t> take(PageOwner owner, uint32_t count) const;
  // Those of the pages that are the owner's.
  void give_back(PageOwner owner, uint32_t first, uint32_t count) const;

  // These two are the keeper's, which knows how many pages there are.
  void extend(uint32_t pages, uint32_t new_pages) const;
  // Takes free pages off the end, down to `wanted`. Returns how many pages are left.
  [[nodiscard]] uint32_t shrink(uint32_t pages, uint32_t wanted) const;

 private:
  [[nodiscard]] PoolHead& head() const { return *reinterpret_cast<PoolHead*>(bytes_.data()); }
  [[nodiscard]] std::span<PageOwner> owners() const;
  [[nodiscard]] bool claim(uint32_t page, PageOwner owner) const;
  void note_size(uint32_t pages) const;

  std::span<uint8_t> bytes_;
};

}  // namespace weft::layout

#include "layout/pool.h"

#include <algorithm>
#include <atomic>

namespace weft::layout {

std::span<PageOwner> Pool::owners() const {
  return {reinterpret_cast<PageOwner*>(&head() + 1), pages_for(bytes_.size())};
}

bool Pool::claim(uint32_t page, PageOwner owner) const {
  PageOwner nobody = 0;
  if (!std::atomic_ref(owners()[page]).compare_exchange_strong(nobody, owner)) return false;
  std::atomic_ref(head().free_pages)--;
  return true;
}

std::optional<uint32_t> Pool::take(PageOwner owner, uint32_t count) const {
  const uint32_t pages = std::min(std::atomic_ref(head().pages).load(), pages_for(bytes_.size()));
  uint32_t first = 0;
  for (uint32_t page = 0; page < pages; page++) {
    if (!claim(page, owner)) {
      give_back(owner, first, page - first);
      first = page + 1;
    } else if (page + 1 - first == count) {
      return first;
    }
  }
  give_back(owner, first, pages - first);
  return std::nullopt;
}

void Pool::give_back(PageOwner owner, uint32_t first, uint32_t count) const {
  const std::span<PageOwner> all = owners();
  if (first >= all.size()) return;
  const std::span<PageOwner> wanted = all.subspan(first, std::min<size_t>(count, all.size() - first));
  int32_t freed = 0;
  for (PageOwner *page = wanted.data(), *const end = page + wanted.size(); page != end; page++) {
    if (__atomic_load_n(page, __ATOMIC_RELAXED) != owner) continue;
    __atomic_store_n(page, 0, __ATOMIC_RELEASE);
    freed++;
  }
  if (freed != 0) std::atomic_ref(head().free_pages) += freed;
}

void Pool::note_size(uint32_t pages) const {
  constexpr uint32_t kMostKeptForTables = 1024;
  head().kept_for_tables = std::min(pages / 16, kMostKeptForTables);
  std::atomic_ref(head().pages).store(pages);
}

void Pool::extend(uint32_t pages, uint32_t new_pages) const {
  const uint32_t overhead = pool_overhead(bytes_.size());
  // In a new pool, the other owners are zeros already.
  const uint32_t end = pages == 0 ? std::min(overhead, new_pages) : new_pages;
  for (uint32_t page = pages; page < end; page++)
    std::atomic_ref(owners()[page]).store(page < overhead ? kNotForThreads : 0, std::memory_order_relaxed);
  std::atomic_ref(head().free_pages) += static_cast<int32_t>(new_pages - std::max(pages, overhead));
  note_size(new_pages);
}

uint32_t Pool::shrink(uint32_t pages, uint32_t wanted) const {
  wanted = std::max(wanted, pool_overhead(bytes_.size()));
  while (pages > wanted && claim(pages - 1, kNotForThreads)) pages--;
  note_size(pages);
  return pages;
}

}  // namespace weft::layout

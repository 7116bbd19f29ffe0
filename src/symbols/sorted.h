// Sorted vectors as sets and as maps from addresses.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/address.h"

namespace weft::symbols {

template <typename T>
void sort_and_deduplicate(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// For items with a `range`.
template <typename T>
void sort_by_range(std::vector<T>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const T& left, const T& right) { return left.range.begin < right.range.begin; });
}

template <typename T>
const T* find_by_range(const std::vector<T>& sorted, FileAddress address) {
  const auto after = std::partition_point(sorted.begin(), sorted.end(),
                                          [&](const T& item) { return item.range.begin <= address; });
  return after != sorted.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

}  // namespace weft::symbols

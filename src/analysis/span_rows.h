#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace weft::analysis {

// Spreads spans that may overlap over rows in which they do not. They come in the order of their ends.
class SpanRows {
 public:
  // The row that became free last leaves the others to longer spans.
  size_t place(uint64_t begin_ns, uint64_t end_ns) {
    const auto busy = rows_by_end_.upper_bound(begin_ns);
    const size_t row =
        busy == rows_by_end_.begin() ? rows_by_end_.size() : rows_by_end_.extract(std::prev(busy)).mapped();
    rows_by_end_.emplace(end_ns, row);
    return row;
  }

 private:
  std::multimap<uint64_t, size_t> rows_by_end_;
};

}  // namespace weft::analysis

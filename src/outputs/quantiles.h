#pragma once

#include <array>

#include "trace/items.h"

namespace weft::outputs {

struct Quantile {
  std::string_view name;
  std::string_view label;  // in metrics
  uint64_t per_thousand = 0;
};

constexpr std::array<Quantile, 6> kQuantiles = {{{"min", "0", 0},
                                                 {"p50", "0.5", 500},
                                                 {"p90", "0.9", 900},
                                                 {"p99", "0.99", 990},
                                                 {"p999", "0.999", 999},
                                                 {"max", "1", 1000}}};

// `group` is the row's last key.
trace::Distribution distribution_of(const trace::AggregateRow& row, uint64_t group, trace::NumberKind kind);
// The least value that so large a share of all does not exceed. Empty unless the cell has a Distribution.
trace::Cell value_at(const trace::Cell& distribution, const Quantile& quantile);

}  // namespace weft::outputs

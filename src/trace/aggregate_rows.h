#pragma once

#include "trace/items.h"

namespace weft::trace {

// `bucket` is for quantiles.
AggregateRow row_of_one_hit(const Aggregation& aggregation, uint64_t value, uint64_t bucket);
// Adds the hits of `row` to those of `into`, which has some.
void merge_row(const Aggregation& aggregation, AggregateRow& into, const AggregateRow& row);

}  // namespace weft::trace

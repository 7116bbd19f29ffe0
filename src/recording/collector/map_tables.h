#pragma once

#include "lang/map_contents.h"
#include "trace/items.h"

namespace weft::recording {

// Adds a table for each map that is not empty, and two for the spans, whose tallies it takes out of
// `aggregates`.
void add_map_tables(std::vector<ir::MapContents> maps, std::vector<trace::Aggregate>& aggregates,
                    trace::TableList& tables);

}  // namespace weft::recording

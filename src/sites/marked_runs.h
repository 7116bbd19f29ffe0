// Counts by GCC's statement markers. It copies them with the code, but drops those of a block that has
// become empty, and those of one of two blocks that it merges. The outline shows where it must have.
#pragma once

#include <memory>
#include <span>

#include "sites/marker_graph.h"
#include "sites/runs.h"

namespace weft::sites {

std::unique_ptr<SourceRuns> marked_runs(const SourceFunction& function,
                                        std::span<const MarkerGraph* const> holders);

}  // namespace weft::sites

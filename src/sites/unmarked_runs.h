// Counts by instructions alone: a line runs where the control flow first meets its code. An optimiser moves
// and copies that code, so there a count is trusted only if something holds the line in its place.
#pragma once

#include <memory>
#include <span>

#include "sites/runs.h"

namespace weft::sites {

std::unique_ptr<SourceRuns> unmarked_runs(const SourceFunction& function,
                                          std::span<const FunctionCode* const> holders);

}  // namespace weft::sites

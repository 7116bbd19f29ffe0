// Says whether a probe's count is the source's.
#pragma once

#include <vector>

#include "trace/items.h"

namespace weft::analysis {

// One of each kind. A count is exact if there is none.
std::vector<Error> doubts_about(const trace::ProbeTotals& totals);

// `summary` is null for a recording that was cut short.
bool is_exact(const trace::Summary* summary, uint32_t probe);

}  // namespace weft::analysis

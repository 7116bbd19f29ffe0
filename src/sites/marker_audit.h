// Compares the steps between a function's markers with the order of its source, and so finds the markers
// that GCC has dropped, moved or merged.
#pragma once

#include "sites/marker_steps.h"
#include "sites/runs.h"
#include "sites/source_order.h"

namespace weft::sites {

struct Finding {
  std::vector<Step> lost_on;     // the line runs on these steps, without a marker
  std::vector<Step> strayed_on;  // it does not run on these, although they lead to its marker
  std::optional<Doubt> doubt;
};

// By line.
std::map<uint32_t, Finding> audit_markers(const Outline& outline, const SourceOrder& order,
                                          const MarkerSteps& steps);

}  // namespace weft::sites

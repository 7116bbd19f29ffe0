#pragma once

#include "features/profile/capture.h"
#include "features/profile/totals.h"

namespace weft::profiling {

struct SampleSettings {
  SamplingTotals totals;  // with no samples yet
  bool is_duration = false;
  uint64_t limit = UINT64_MAX;
  std::optional<uint64_t> duration_ns;
  std::vector<Error> notices;  // about what is left out
};

// Unwinds and names what `capture` sees, and makes a record of each sample.
std::unique_ptr<kernel::Source> make_sample_source(std::unique_ptr<Sampler> capture, SampleSettings settings,
                                                   const kernel::SourceContext& context);

}  // namespace weft::profiling

// `weft profile` and `weft stat`: samples and counts of perf events.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/profile/totals.h"
#include "kernel/source.h"

namespace weft::profiling {

struct ProfileOptions {
  std::optional<std::string> event;
  std::optional<int64_t> frequency;
  std::optional<int64_t> period;
  bool use_ptrace = false;
  bool wall = false;
  std::optional<uint64_t> sample_limit;
  std::optional<uint64_t> duration_ns;
};

// What will be sampled, and how, once the machine has been asked.
struct ProfilePlan {
  SamplingTotals settings;
  kernel::SourceMaker source;
};

Result<ProfilePlan> plan_profile(const ProfileOptions& options, bool all_processes);

// Each of `events` may be a list with commas. Without any, the usual ones are counted.
Result<kernel::SourceMaker> counter_source(const std::vector<std::string>& events);

}  // namespace weft::profiling

#include "commands/feature.h"

namespace weft {

namespace features {
#define WEFT_FEATURE(name) cli::Feature name();
#include "cli/feature_list.inc"
#undef WEFT_FEATURE
}  // namespace features

std::vector<cli::Feature> cli::all_features() {
  return {
#define WEFT_FEATURE(name) features::name(),
#include "cli/feature_list.inc"  // NOLINT(readability-duplicate-include)
#undef WEFT_FEATURE
  };
}

}  // namespace weft

// `weft calls`: exact counts and times of the calls of chosen functions, by caller.
#pragma once

#include <string>
#include <vector>

#include "recording/options.h"

namespace weft::calls {

struct CallOptions {
  std::vector<std::string> only;  // without any: the executable's functions
  std::vector<std::string> skipped;
  bool timeline = false;
  bool kprobes_only = false;
};

// Gives `recording`, which has its target, a probe for each pattern and what does their work.
Result<void> add_call_profiler(recording::Options& recording, const CallOptions& options);

}  // namespace weft::calls

#pragma once

#include <string>
#include <vector>

#include "cli/recording_flags.h"

namespace weft::cli {

struct TraceOptions {
  std::vector<std::string> probes;
  std::vector<std::string> probe_files;
  std::vector<std::string> categories;
  std::string entry = "auto";
  RecordingFlags recording;
};

// Returns the status to exit with.
Result<int> run_trace(const TraceOptions& options);

}  // namespace weft::cli

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "error/result.h"

namespace weft::cli {

struct TraceOptions {
  std::vector<std::string> probes;
  std::vector<std::string> probe_files;
  std::vector<std::string> command;
  std::optional<int> pid;
  std::optional<std::string> output;
  std::optional<std::string> print_to;
  std::optional<std::string> duration;
  std::optional<std::string> buffer;
  std::optional<int64_t> limit;
  std::string on_full = "drop";
  std::string entry = "auto";
  bool follow = false;
  bool json = false;
};

// Returns the status to exit with.
Result<int> run_trace(const TraceOptions& options);

}  // namespace weft::cli

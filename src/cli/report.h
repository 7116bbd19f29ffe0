// `weft report`: prints a trace file as its command would have.
#pragma once

#include <string>

#include "error/result.h"

namespace weft::cli {

struct ReportOptions {
  std::string path;
  bool json = false;
};

// A damaged file has what it holds printed, and then fails.
Result<void> run_report(const ReportOptions& options);

}  // namespace weft::cli

// `weft list`: what can be probed in a program, and which variables a probe can use there.
#pragma once

#include <string>

#include "error/result.h"

namespace weft::cli {

struct ListOptions {
  std::string binary;
  int pid = 0;
  std::string pattern;
  bool kernel = false;
  bool json = false;
};

Result<void> run_kernel_list(const ListOptions& options);

}  // namespace weft::cli

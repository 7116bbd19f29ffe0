#pragma once

#include <string>
#include <vector>

namespace weft::syscalls {

// As typed. Each of the first three holds lists with commas.
struct Filters {
  std::vector<std::string> calls;  // names, wildcards and classes; these and `classes` add up
  std::vector<std::string> classes;
  std::vector<std::string> skipped;
  std::vector<std::string> paths;
  bool failed_only = false;
};

}  // namespace weft::syscalls

#pragma once

#include <unordered_map>

#include "kernel/source.h"
#include "symbols/kernel/kernel.h"

namespace weft::profiling {

// Names the addresses of the kernel and of its modules, also of those that are loaded later.
class KernelNames {
 public:
  // Names it in `output` if it is new, and returns whether it lies in a known function.
  bool name(uint64_t address, kernel::SourceOutput& output);

 private:
  std::optional<trace::Symbol> describe(uint64_t address);

  std::unique_ptr<symbols::Kernel> kernel_;
  std::optional<std::string> loaded_modules_;  // when its symbols were read
  std::unordered_map<uint64_t, bool> named_;
};

}  // namespace weft::profiling

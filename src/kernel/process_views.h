// A view is a BPF array that one process maps, read-only: a weft_kernel_thread_ for each of its slots.
#pragma once

#include <map>

#include "base/descriptor.h"

namespace weft::kernel {

// The section of a program or library that includes <weft/kernel.h>.
std::string_view window_section_name();

class ProcessViews {
 public:
  // `descriptor` is the map in which BPF programs look up a process's view, and outlives its use here.
  void serve_through(int descriptor) { directory_ = descriptor; }

  // It is frozen, so whoever gets the descriptor cannot write through it.
  static Result<Descriptor> create();
  // The kernel fills the view from now on. `owner` tells the programs apart that a process runs in turn.
  Result<void> publish(int32_t pid, uint32_t owner, const Descriptor& view);
  void withdraw(int32_t pid, uint32_t owner);

 private:
  int directory_ = -1;
  std::map<int32_t, uint32_t> owners_;
};

}  // namespace weft::kernel

// `weft why`: a source of failed system calls, each with the records that name its cause.
#pragma once

#include "capture/selection.h"
#include "kernel/source.h"

namespace weft::why {

struct WhyOptions {
  syscalls::Filters filters;
  bool shows_routine = false;
  // Without these it uses BPF, and ptrace only where BPF is not to be had.
  bool use_ptrace = false;
  bool wait_when_full = false;
};

Result<kernel::SourceMaker> failure_source(const WhyOptions& options);

}  // namespace weft::why

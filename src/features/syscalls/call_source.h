// `weft syscalls`: a source of system calls, each with its arguments, its result and the names of its files.
#pragma once

#include "capture/selection.h"
#include "kernel/source.h"

namespace weft::syscalls {

struct SyscallOptions {
  weft::syscalls::Filters filters;
  int64_t buffer_bytes = 32;  // how much of each buffer is shown
  bool totals_only = false;
  bool reports_waiting = true;  // of calls that take long, before they return
  // Without these it uses BPF, and ptrace only where BPF is not to be had.
  bool use_ptrace = false;
  bool wait_when_full = false;
};

Result<kernel::SourceMaker> syscall_source(const SyscallOptions& options);

}  // namespace weft::syscalls

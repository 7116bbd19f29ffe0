// For sources that use ptrace.
#pragma once

#include "kernel/source.h"
#include "process/access.h"

namespace weft::kernel {

// Those of the recording's processes that may be seized. The others are left out.
inline Result<std::vector<int32_t>> processes_to_seize(const SourceContext& context) {
  std::vector<int32_t> pids;
  for (const int32_t pid : context.pids) {
    const Result<void> allowed = process::check_can_seize(pid);
    if (allowed) pids.push_back(pid);
    if (!allowed) WEFT_TRY(context.leave_out(pid, allowed.error()));
  }
  return pids;
}

}  // namespace weft::kernel

// The two ways to find failures. With the head of each failed call they give a finding: a record of
// syscalls::failure_schema(), or a Folded, which is shorter than any record.
#pragma once

#include "capture/bpf/failure_report.h"
#include "capture/capture.h"
#include "capture/selection.h"

namespace weft::why {

struct Folded {
  uint64_t routine = WEFT_NOT_ROUTINE;
  uint64_t count = 1;
};

// The thread goes on, and its files are looked at a moment later.
Result<std::unique_ptr<capture::Capture>> find_failures_with_bpf(
    std::shared_ptr<const weft_failure_plans> plans, const capture::Selection& selection,
    const kernel::SourceContext& context);
// The thread is held until its failure has been examined.
Result<std::unique_ptr<capture::Capture>> find_failures_with_ptrace(
    const std::shared_ptr<const weft_failure_plans>& plans, const capture::Selection& selection,
    const kernel::SourceContext& context, bool wait_when_full);

}  // namespace weft::why

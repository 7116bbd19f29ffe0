#pragma once

#include <sys/types.h>

#include "error/error.h"
#include "error/result.h"

namespace weft::process {

// The kernel says only EPERM or EACCES. This finds the rule behind it.
Error explain_refusal(pid_t task);

// For a tracer that makes no call in the process. It touches no thread.
Result<void> check_can_seize(pid_t pid);

// 0 if there is none.
pid_t tracer_of(pid_t pid);

}  // namespace weft::process

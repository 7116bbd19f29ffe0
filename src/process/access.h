#pragma once

#include <sys/types.h>

#include "error/error.h"

namespace weft::process {

// The kernel says only EPERM or EACCES. This finds the rule behind it.
Error explain_refusal(pid_t task);

}  // namespace weft::process

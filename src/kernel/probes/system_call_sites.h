// The group `syscalls`, whose tracepoints are views of two real ones.
#pragma once

#include "symbols/kernel/kernel_scope.h"

namespace weft::kernel {

// `sys_enter_NAME` and `sys_exit_NAME` of each system call.
std::vector<symbols::KernelSite> system_call_sites();

}  // namespace weft::kernel

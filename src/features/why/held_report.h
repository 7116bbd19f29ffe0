// Takes through /proc, from a thread that ptrace holds at the exit of a call, what BPF takes in the kernel.
#pragma once

#include "capture/bpf/failure_report.h"

namespace weft::why {

// The report's head has its call, its error and its copies.
void read_held_scene(weft_report& report, const weft_failure_plan& plan);

}  // namespace weft::why

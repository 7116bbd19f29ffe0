// Captures a call from outside its process, as BPF does from inside the kernel.
#pragma once

#include <optional>

#include "capture/bpf/failure_report.h"

namespace weft::capture {

// The call's head has its thread, its number and its arguments; for the exit, its result too.
void copy_at_entry(const weft_call_plan& plan, weft_call& call);
void copy_at_exit(const weft_call_plan& plan, weft_call& call);

// The report's head has a call that has returned, and its error unless it succeeded. Returns false if it
// succeeded and brought no error either.
bool copy_failure(const weft_call_plan& plan, weft_report& report);

// The call in which a thread sleeps, as /proc shows it.
std::optional<weft_call> read_waiting_call(const weft_capture_plan& plan, int pid, int tid);

}  // namespace weft::capture

// The kernel withholds a set-user-ID program's privileges when its exec is traced by an unprivileged user.
#pragma once

#include "process/remote_calls.h"

namespace weft::process {

// For a process that has just called exec.
bool lost_privileges(pid_t pid);

// Sets the thread, at rest before its program's first instruction, to make the same exec again. It then
// gets its privileges if it is detached first.
Result<void> prepare_to_repeat_exec(Thread& thread);

// For a thread at the entry of a call. After the exec of a program that the user cannot read, its tracer
// cannot even look at the process. So it must be detached first.
bool executes_unreadable_privileged_program(const Thread& thread);

// Does the first two, for a thread that has stopped on its way out of any call. If it returns true, detach
// the thread.
bool repeats_exec_for_privileges(Thread& thread);

}  // namespace weft::process

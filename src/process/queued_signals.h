// Signals that wait to be taken. `tid` is always a thread that has stopped for this tracer.
#pragma once

#include <sys/types.h>

namespace weft::process {

// Whether the thread will take one when it goes on.
bool has_queued_signal(pid_t tid);

// A signal for the process that comes while the thread is stopped wakes another thread. If this one then
// takes it first, the other leaves its system call without any stop. So before it goes on, the others that
// are awake are interrupted, if the program ignores the signal.
void stop_those_woken_in_its_place(pid_t pid, pid_t tid);

}  // namespace weft::process

// Signals that wait to be taken. `tid` is always a thread that has stopped for this tracer.
#pragma once

#include <sys/types.h>

namespace weft::process {

// Whether the thread will take one when it goes on.
bool has_queued_signal(pid_t tid);

// A signal for the process that comes while one thread is stopped wakes another. If the first then takes it,
// the other leaves its system call without any stop. So when ignored signals come in a burst, the other
// threads are interrupted before this one goes on. `was_woken`: one signal is this thread's own.
void look_for_signal_burst(pid_t pid, pid_t tid, bool was_woken);
// While it lasts, the threads must stop at each call.
bool is_in_signal_burst(pid_t pid);

}  // namespace weft::process

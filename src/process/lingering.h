// A tracer whose work is done stays until the calls that it has woken have ended, if they need it: to wake
// them at their deadline, or to finish a transfer. Another weft can take them over meanwhile.
#pragma once

#include <map>
#include <vector>

#include "process/thread.h"

namespace weft::process {

// The end of every tracer process. `threads` are all that it still traces, none of them stopped. It returns
// when the process can exit, and may have closed every descriptor by then. All signals must be blocked.
void linger(std::map<pid_t, Thread> threads, Waiter& waiter);

// Detaches running threads without lingering: a time-out starts again, and a transfer goes on by itself.
void let_go_at_once(const std::vector<Thread>& threads, Waiter& waiter);

bool is_lingering(pid_t tracer);
// For the parent of a tracer that has been told to end.
void await_exit_or_lingering(pid_t tracer);

// Seizes the thread. If a weft lingers on it, that is first made to let go of the process, and the threads
// whose calls it hands over are seized too, and interrupted. Returns all that it has seized.
std::vector<Thread> seize_or_take_over(pid_t tid, pid_t process, long options);

}  // namespace weft::process

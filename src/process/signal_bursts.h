// The kernel drops an ignored signal at once, unless it is addressed to a traced thread. One for the process
// is addressed to the main thread, and SIGCHLD to the child's parent. If that thread is stopped, another is
// woken for it. If the first then takes the signal, the other leaves its system call without any stop.
#pragma once

#include <map>

#include "process/thread.h"

namespace weft::process {

// Before `stopped` goes on. If such a signal waits, it interrupts the others of its process in `threads`.
void look_for_signal_burst(const Thread& stopped, std::map<pid_t, Thread>& threads);
// While it lasts, the threads must stop at each call.
bool is_in_signal_burst(pid_t pid);

// Whether signals for its process are addressed to it.
bool draws_signals(pid_t pid, pid_t tid);

}  // namespace weft::process

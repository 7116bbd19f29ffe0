// A seccomp filter may kill a thread for a call that it makes only because of weft: a remote call, or the
// `restart_syscall` with which the kernel goes on with a timed sleep that a stop has woken.
#pragma once

#include <sys/types.h>

#include <span>

#include "error/result.h"

namespace weft::process {

// For a weft that launches its target, before it forks any helper. The target then starts with the filters
// that weft itself runs under. Those of any other process are unknown, however many there are.
void trust_inherited_filters();

bool has_unknown_filter(pid_t thread);

// Refuses if one has an unknown filter that weft cannot suspend. It touches none of them.
Result<void> check_filters(pid_t process, std::span<const pid_t> threads);

// For a tracer that makes no call of its own. Refuses if such a thread sleeps in restart_syscall for a call
// that cannot be told, since the thread could not be sent back into either. It touches none of them.
Result<void> check_restarts(pid_t process);

// One system call, for a thread that is stopped. It finds filters only for root.
bool has_readable_filter(pid_t thread);
// As has_unknown_filter, but quicker for a thread that is stopped.
bool restart_is_at_risk(pid_t thread);

}  // namespace weft::process

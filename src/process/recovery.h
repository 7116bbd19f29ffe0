#pragma once

#include <span>

#include "process/remote_calls.h"

namespace weft::process {

// If a weft was killed while it traced this process, restores its code and its threads' GS bases, and
// unmaps what can be. `threads` are all of the process's, stopped.
Result<void> remove_dead_wefts_work(std::span<Thread* const> threads, RemoteSpace& space, Waiter& waiter);

}  // namespace weft::process

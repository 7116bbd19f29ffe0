// Puts a process's view of its kernel facts into its windows, and takes it out: see layout/kernel_window.h.
#pragma once

#include <span>

#include "process/remote_calls.h"

namespace weft::process {

// A copy of a descriptor that another process has.
Result<Descriptor> copy_descriptor(pid_t process, int number);

// All threads must be stopped. `header` is where the process has its SharedHeader, and `windows` are those
// that its program has reserved. Returns a further one, for probes.
Result<RuntimeAddress> fill_windows(RemoteCalls& calls, const Memory& memory, pid_t process,
                                    const Descriptor& view, RuntimeAddress header,
                                    std::span<const RuntimeAddress> windows);

// Puts zeros in every window that is filled now: a library that had one may be gone.
Result<void> blank_windows(RemoteCalls& calls, pid_t task);
bool has_filled_window(pid_t task);

}  // namespace weft::process

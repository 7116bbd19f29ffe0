// Tells from a thread's innermost functions what its futex belongs to.
#pragma once

#include "threads/waits.h"

namespace weft::threads {

Wait wait_on_futex(const process::SystemCall& call, std::span<const uint64_t> frames, LiveCode& code);

// The id that weft has for a thread or a process that `pid` knows by that one. Empty if there is none.
std::optional<pid_t> id_outside(pid_t pid, uint64_t id_inside, bool is_child = false);

}  // namespace weft::threads

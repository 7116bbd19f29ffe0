// When the threads that this process traces must be interrupted: mostly for the time-outs of woken calls. A
// tracer has one thread, and one list.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace weft::process {

void add_call_deadline(pid_t tid, uint64_t deadline_ns);
void remove_call_deadline(pid_t tid, uint64_t deadline_ns);
// Each wait loop calls this. Returns how soon to call it again, if at all.
std::optional<uint64_t> wake_overdue_calls();

}  // namespace weft::process

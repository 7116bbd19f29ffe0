#pragma once

#include "base/descriptor.h"

struct perf_event_attr;

namespace weft::kernel {

// The descriptor is closed on exec. A failure names its cause, and has the field `errno`.
Result<Descriptor> open_perf_event(perf_event_attr& attributes, int32_t pid, int cpu, int group = -1,
                                   unsigned long flags = 0);

// 0 if it has none.
int errno_of(const Error& failure);

// Before Linux 5.13, an event that new threads inherit goes to child processes too.
bool can_leave_out_children();

}  // namespace weft::kernel

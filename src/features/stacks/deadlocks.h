#pragma once

#include "features/stacks/snapshot.h"

namespace weft::thread_stacks {

// Numbers the cycles of threads that wait for one another without a time-out.
void find_deadlocks(std::span<ThreadNow> all, threads::Reader& reader, threads::WaitNamer& namer);

}  // namespace weft::thread_stacks

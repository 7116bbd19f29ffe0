// The places that a thread's running signal handlers will return to.
#pragma once

#include <span>
#include <vector>

#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

struct SignalFrame {
  RuntimeAddress context;  // of its ucontext_t
  Registers registers{};   // the general registers and rip
};

// Searches the thread's stack, and the stacks that its handlers interrupted, for the kernel's frames. It
// may also find dead frames in stack memory that is not initialised; to change those does no harm.
// It does not read into `avoided`.
std::vector<SignalFrame> find_signal_frames(pid_t tid, const Registers& registers, const Memory& memory,
                                            std::span<const RuntimeRange> avoided);

Result<void> write_signal_frame(const Memory& memory, SignalFrame frame);

}  // namespace weft::process

// Stops a target at the entry and the exit of each system call, with ptrace. It is a process of its own, so
// the target is let go however weft ends.
#pragma once

#include <cstdint>

#include "capture/capture.h"

namespace weft::capture {

// In memory that weft shares.
struct StepperState {
  uint64_t lost = 0;
  uint64_t children_left_out = 0;
  // The last process that was let go for each of these reasons.
  int32_t privileged_process = 0;
  int32_t self_tracing_process = 0;
  uint64_t complete_until_ns = 0;  // of what it has sent
};

struct StepperOptions {
  std::vector<int32_t> pids;
  process::Selection selection;
  bool is_launched = false;
  bool wait_when_full = false;
  uint64_t buffer_size = 0;
  ExitHook at_exit;
};

// Sends the errno of its attaching to each process, and then each `weft_call` with the data that it uses. It
// reads the ids of further processes. Once the other end of the socket is shut down, or no thread is left or
// to come, it sends what it has and exits.
[[noreturn]] void run_stepper(const weft_capture_plan& plan, const StepperOptions& options, int socket,
                              StepperState& state);

}  // namespace weft::capture

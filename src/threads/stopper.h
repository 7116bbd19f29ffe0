// Stops single threads for a moment, to copy their registers and stacks. A process of its own does so, and
// lets them go however weft ends.
#pragma once

#include <map>
#include <memory>

#include "base/descriptor.h"
#include "process/system_call.h"
#include "stacks/unwinder.h"

namespace weft::threads {

constexpr size_t kMostStackBytes = 512 << 10;

// From `start` up, as far as it can be read.
Bytes copy_stack(pid_t tid, uint64_t start, uint64_t size);

class Stopper {
 public:
  struct Request {
    pid_t pid = 0;
    pid_t tid = 0;
    RuntimeRange stack;  // where it probably is; the copy then ends with it
    uint64_t most_bytes = 0;
  };
  struct Copy {
    stacks::Unwinder::Registers registers;
    uint64_t thread_pointer = 0;
    bool is_32_bit = false;
    Bytes stack;
    std::optional<process::SystemCall> woken_call;  // it slept there, or was about to
    bool was_queued = false;
  };

  // It forks, so call it before weft has threads that hold locks.
  static Result<std::unique_ptr<Stopper>> start();
  Stopper(pid_t tracer, Descriptor socket) : tracer_(tracer), socket_(std::move(socket)) {}
  Stopper(const Stopper&) = delete;
  Stopper& operator=(const Stopper&) = delete;
  ~Stopper();

  // By thread. It leaves out those that cannot be traced, and gives up once none has stopped for that long.
  std::map<pid_t, Copy> copy(std::span<const Request> requests, int patience_ms);

 private:
  pid_t tracer_;
  Descriptor socket_;
  uint64_t round_ = 0;
};

}  // namespace weft::threads

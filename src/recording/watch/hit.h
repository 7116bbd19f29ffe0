#pragma once

#include <optional>

#include "base/bytes.h"
#include "stacks/unwinder.h"

namespace weft::recording {

// One write to a watched variable.
struct WatchHit {
  struct Thread {
    int32_t pid = 0;
    int32_t tid = 0;
    stacks::Unwinder::Registers registers;  // rip is just after the write, or after its system call
    Bytes stack;
  };

  uint64_t time_ns = 0;
  uint32_t cpu = 0;
  std::optional<Thread> thread;   // unless the ring was full
  std::optional<uint64_t> value;  // what it has written
  std::optional<uint64_t> old;
  bool has_reading = false;  // by BPF, though that may have failed
};

}  // namespace weft::recording

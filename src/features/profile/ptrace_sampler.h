// Samples threads with ptrace, stopping each only for the moment of its sample. It is a process of its own,
// so the target is let go however weft ends.
#pragma once

#include "features/profile/capture.h"
#include "features/profile/child_watch.h"

namespace weft::profiling {

struct SamplerOptions {
  std::vector<int32_t> pids;
  bool follow = false;
  process::Selection selection;
  uint64_t period_ns = 0;
  Period period = Period::exact;
};

// Followed by `size` bytes: a stack's copy, a path or a name.
struct SamplerMessage {
  enum class Kind : uint32_t { sample, sample_32_bit, code, deleted_code, name, progress, end };

  Kind kind = Kind::progress;
  uint32_t size = 0;
  uint64_t time_ns = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t lost = 0;  // these three are so far
  ChildWatch::Counts children;
  uint64_t unsampled_ns = 0;
  stacks::Unwinder::Registers registers;
  RuntimeRange range;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
};

// What weft may send.
struct SamplerRequest {
  enum class Kind : uint32_t { pause, resume, add_process };

  Kind kind = Kind::pause;
  int32_t pid = 0;
};

// Sends an int once it has begun, and then messages until the other end of the socket is shut down, or no
// process is left or to come.
[[noreturn]] void run_sampler(const SamplerOptions& options, int socket);

}  // namespace weft::profiling

// What /proc says of a thread that is looked at again and again.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace weft::process {

struct ThreadStat {
  char state = '?';
  std::string name;
  std::string layout;  // changes before it runs new code, whose pages must fault in
};

// One of them changes whenever the thread gets a CPU.
struct ThreadTimes {
  uint64_t running_ns = 0;
  uint64_t queued_ns = 0;
  uint64_t turns = 0;

  friend bool operator==(const ThreadTimes&, const ThreadTimes&) = default;
};

// All are empty if the thread is gone.
std::optional<ThreadStat> read_thread_stat(pid_t pid, pid_t tid);
std::optional<ThreadTimes> read_thread_times(pid_t tid);
// From its file `schedstat`, which stays open.
std::optional<ThreadTimes> reread_thread_times(int descriptor);

// For a thread that has stopped at the end of that system call. A sampler takes a CPU from someone, so it
// often finds a thread that has just been woken, and has used no CPU time there.
bool comes_from_wait(pid_t tid, uint64_t call, uint64_t turns_at_interrupt);

}  // namespace weft::process

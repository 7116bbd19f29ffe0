// Threads that sleep in a call whose end the keeper watches. Such a one stops before it runs any code, so the
// code can be changed without waking it, unless the thread itself would have to be moved.
#pragma once

#include <set>
#include <unordered_map>

#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

class Sleepers {
 public:
  // At the entry of its call.
  void note_entry(Thread& thread);
  void forget(pid_t tid) { known_.erase(tid); }

  // Those whose stacks have yet to be searched for signal frames, which an edit might have to change.
  [[nodiscard]] std::vector<pid_t> unexamined() const;
  void examine(pid_t tid, const Memory& memory, std::span<const RuntimeRange> avoided);

  // Where they will go on. Thousands sleep at the same few.
  [[nodiscard]] std::set<RuntimeAddress> places() const;
  [[nodiscard]] bool can_stay_asleep(const Thread& thread, const std::set<RuntimeAddress>& disturbed) const;

 private:
  struct Sleeper {
    RuntimeAddress pc;
    uint64_t stack_pointer = 0;
    uint64_t thread_pointer = 0;
    std::optional<bool> has_signal_frames;
  };

  std::unordered_map<pid_t, Sleeper> known_;
};

}  // namespace weft::process

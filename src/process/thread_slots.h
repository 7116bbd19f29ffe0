// Gives a target's threads their slots, and tells the front end about slots and memory.
#pragma once

#include "process/tracee.h"

namespace weft::process {

class ThreadSlots {
 public:
  explicit ThreadSlots(Tracee& tracee) : tracee_(tracee) {}

  // The thread is at rest, and may be borrowed to map more slots.
  Result<void> give(Thread& thread);
  void leave(const Thread& thread);
  // The front end has read it to its end.
  void release(uint32_t slot);
  void take_tables(uint32_t extent);
  void point_to_kernel_facts(const Thread& thread);
  // After a change of what weft has mapped. `task` is any live thread.
  void note_memory(pid_t task);
  [[nodiscard]] bool has_had_threads() const { return has_had_threads_; }

 private:
  void announce(const Thread& thread);

  Tracee& tracee_;
  bool has_had_threads_ = false;
};

}  // namespace weft::process

// How much address space weft may add to one process. What is resident can be no more, even under mlockall.
#pragma once

#include <sys/types.h>

#include "layout/plan.h"
#include "process/protocol.h"

namespace weft::process {

// So that a program that installs a seccomp filter later can still start a few threads.
constexpr uint32_t kSpareSlots = 4;

// What the plan's regions take in the target, with their views of the header.
uint64_t size_of_regions(std::span<const RuntimeRange> regions);
// That, and the log of its edits.
uint64_t memory_for(const layout::Plan& plan);

// For the threads that `limit` leaves no slot for.
uint64_t stub_room_for(uint64_t limit);
// Leaves out what weft itself could not map or hold in a file, or what `limit` forbids anyway.
layout::SlotGeometry fit_to_limits(layout::SlotGeometry geometry, std::optional<uint64_t> limit);

class MemoryCap {
 public:
  // Refuses a process that cannot have even the least that the request needs. It does not touch it.
  static Result<MemoryCap> for_process(pid_t pid, size_t threads, const Share& request);

  // `threads` is the most that have had a slot at once.
  [[nodiscard]] uint64_t limit(size_t threads) const { return base_ + threads * per_thread_; }
  // Less than the limit if the process has a limit of its own, most of which must stay the program's.
  [[nodiscard]] uint64_t most_for_pool() const { return most_for_pool_; }
  // With stubs, slots leave some of the cap to the pool and to later code. `others` is what the code takes.
  [[nodiscard]] uint64_t most_slots(const layout::SlotGeometry& geometry, uint64_t others) const;
  [[nodiscard]] Result<void> check(uint64_t needed, size_t threads) const;

 private:
  uint64_t base_ = 0;
  uint64_t per_thread_ = 0;
  uint64_t most_for_pool_ = 0;
  uint64_t first_code_size_ = 0;
};

}  // namespace weft::process

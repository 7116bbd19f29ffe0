// What the front end hears about slots and memory.
#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "process/target.h"

namespace weft::process {

void Target::announce_slot(const Thread& thread) {
  SharedMemory& shared = installation_->shared();
  const uint32_t slot = *thread.slot;
  if (SharedMemory::is_stub(slot)) return;
  std::atomic_ref(shared.header().threads_started)++;
  host_.report(ThreadStarted{id_, thread.pid, thread.tid, slot, shared.slot_address(slot), thread.muted,
                             shared.stands_in(slot)});
}

void Target::leave_slot(const Thread& thread) {
  if (thread.slot && !has_ended_ && installation_->shared().leave_slot(*thread.slot))
    host_.report(ThreadEnded{id_, *thread.slot, read_ticks()});
}

void Target::release_slot(uint32_t slot) {
  if (!installation_ || has_ended_) return;
  installation_->shared().release_slot(slot);
  const SharedMemory::FormerStandIns former = installation_->shared().end_stand_ins();
  for (const uint32_t left : former.left) host_.report(ThreadEnded{id_, left, read_ticks()});
  if (former.in_use.empty()) return;
  for (const auto& [tid, thread] : threads_) {
    if (thread.slot && std::ranges::binary_search(former.in_use, *thread.slot)) announce_slot(thread);
  }
}

void Target::note_memory(pid_t task) {
  SharedMemory& shared = installation_->shared();
  if (touch_rings_) shared.touch_rings(task);
  if (const std::optional<uint64_t> peak = shared.take_new_peak()) host_.report(MemoryAdded{*peak});
}

}  // namespace weft::process

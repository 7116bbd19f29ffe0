#include "process/thread_slots.h"

#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "base/clock.h"
#include "layout/kernel_window.h"
#include "process/seccomp.h"

namespace weft::process {

Result<void> ThreadSlots::give(Thread& thread) {
  SharedMemory& shared = tracee_.shared();
  if (!shared.has_free_slot()) {
    const auto calls = RemoteCalls::borrow(thread, tracee_.space, tracee_.host.waiter);
    Result<void> grown = calls ? shared.grow(**calls) : calls.error();
    if (!grown && !shared.has_free_stub()) return grown;
  }
  const uint32_t slot = WEFT_TRY(shared.take_slot(thread.muted));
  if (shared.can_have_larger_pool()) {
    if (const auto calls = RemoteCalls::borrow(thread, tracee_.space, tracee_.host.waiter))
      std::ignore = shared.fit(**calls);
  }
  layout::ThreadState& state = shared.state(slot);
  state.muted = thread.muted ? 1 : 0;
  state.sleeps_at_once = thread.is_real_time() ? 1 : 0;
  if (has_readable_filter(thread.tid)) shared.note_unknown_filter();
  state.pid = thread.pid;
  state.tid = thread.tid;
  state.signal_mask = thread.signal_mask();
  if (shared.has_told_names()) shared.tell_name(slot, thread.tid);
  thread.slot = slot;
  has_had_threads_ |= tracee_.threads.size() > 1;
  point_to_kernel_facts(thread);
  thread.registers().gs_base = shared.slot_address(slot).value;
  announce(thread);
  note_memory(thread.tid);
  return {};
}

void ThreadSlots::point_to_kernel_facts(const Thread& thread) {
  const std::optional<RuntimeAddress> window = tracee_.installation->kernel_window();
  if (!window || !thread.slot || thread.muted) return;
  const SharedMemory& shared = tracee_.shared();
  if (*thread.slot < layout::kViewThreads) {
    shared.state(*thread.slot).kernel_counters =
        window->value + kPageSize + *thread.slot * layout::kViewBytesPerThread;
  }
  // BPF reads the slot's number, and cannot fault the page in.
  uint8_t discarded = 0;
  const iovec local{&discarded, 1};
  const iovec remote{reinterpret_cast<void*>(shared.slot_address(*thread.slot).value), 1};
  process_vm_readv(thread.tid, &local, 1, &remote, 1, 0);
}

void ThreadSlots::announce(const Thread& thread) {
  SharedMemory& shared = tracee_.shared();
  const uint32_t slot = *thread.slot;
  if (SharedMemory::is_stub(slot)) return;
  std::atomic_ref(shared.header().threads_started)++;
  tracee_.report(ThreadStarted{tracee_.id, thread.pid, thread.tid, slot, shared.slot_address(slot),
                               thread.muted, shared.stands_in(slot)});
}

void ThreadSlots::leave(const Thread& thread) {
  if (thread.slot && !tracee_.has_ended && tracee_.shared().leave_slot(*thread.slot))
    tracee_.report(ThreadEnded{tracee_.id, *thread.slot, read_ticks(), thread.last_name});
}

void ThreadSlots::release(uint32_t slot) {
  if (!tracee_.installation || tracee_.has_ended) return;
  tracee_.shared().release_slot(slot);
  const SharedMemory::FormerStandIns former = tracee_.shared().end_stand_ins();
  for (const uint32_t left : former.left) tracee_.report(ThreadEnded{tracee_.id, left, read_ticks()});
  if (former.in_use.empty()) return;
  for (const auto& [tid, thread] : tracee_.threads) {
    if (thread.slot && std::ranges::binary_search(former.in_use, *thread.slot)) announce(thread);
  }
}

void ThreadSlots::take_tables(uint32_t extent) {
  SharedMemory& shared = tracee_.shared();
  std::atomic_ref(shared.header().tables_taken)++;
  TablesTaken taken{tracee_.id};
  for (const auto& [tid, thread] : tracee_.threads) {
    if (!thread.slot) continue;
    layout::TableBytes tables = shared.take_tables(*thread.slot, extent);
    if (!thread.muted) taken.threads.push_back(std::move(tables));
  }
  tracee_.report(std::move(taken));
}

void ThreadSlots::note_memory(pid_t task) {
  SharedMemory& shared = tracee_.shared();
  if (tracee_.settings.touch_rings) shared.touch_rings(task);
  if (const std::optional<uint64_t> peak = shared.take_new_peak()) tracee_.report(MemoryAdded{*peak});
}

}  // namespace weft::process

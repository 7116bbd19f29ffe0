#include "process/recovery.h"

#include <algorithm>

#include "layout/shared_header.h"
#include "process/edit_batch.h"
#include "process/kernel_windows.h"
#include "process/proc_files.h"
#include "process/shared_memory.h"
#include "process/signal_frames.h"
#include "process/undo_log.h"

namespace weft::process {
namespace {

constexpr int kMostSteps = 100'000;

struct Remains {
  std::vector<RuntimeRange> slots;
  std::vector<RuntimeRange> regions;
  RuntimeRange undo_log;
};

bool any_contains(std::span<const RuntimeRange> ranges, RuntimeAddress address) {
  return std::ranges::any_of(ranges, [&](RuntimeRange range) { return range.contains(address); });
}

Result<Remains> find_remains(pid_t task, const Memory& memory) {
  Remains remains;
  for (const MemoryMap& map : WEFT_TRY(read_maps(task))) {
    if (map.path != kSharedFilePath) continue;
    if (map.offset != 0 || map.range.size() != layout::kSharedHeaderSize) {
      remains.slots.push_back(map.range);
      continue;
    }
    const auto header = memory.read_value<RegionHeader>(map.range.end);
    if (!header || header->magic != RegionHeader::kMagic || header->undo_log == RuntimeAddress()) continue;
    remains.regions.push_back({map.range.end, map.range.end + header->size});
    remains.undo_log = {header->undo_log, header->undo_log + header->undo_log_size};
  }
  return remains;
}

// The dead keeper's map of its code is gone, so a thread is stepped out of it. Returns whether it left.
bool step_out_of(std::span<const RuntimeRange> ranges, Thread& thread, Waiter& waiter) {
  // A thread in a system call is at an instruction of the program's own, and a step might block.
  if (is_in_system_call(thread.registers()) || !any_contains(ranges, thread.pc())) return true;
  const uint64_t mask = thread.signal_mask();
  thread.set_signal_mask(~kProbeSignals);
  int signal = 0;
  for (int step = 0; step < kMostSteps && any_contains(ranges, thread.pc()); step++) {
    thread.run(PTRACE_SINGLESTEP, signal);
    const Event event = waiter.wait_for(thread.tid);
    if (event.kind == Event::Kind::gone) return true;
    thread.note_stop(event);
    signal = event.kind == Event::Kind::signal && event.signal == SIGSTOP ? SIGSTOP : 0;
    if (event.signal == SIGSEGV || event.signal == SIGBUS) break;
  }
  thread.set_signal_mask(mask);
  return !any_contains(ranges, thread.pc());
}

// Returns whether nothing will run the regions' code again.
Result<bool> restore_code(const Remains& remains, std::span<Thread* const> threads, const Memory& memory,
                          Waiter& waiter) {
  const std::vector<layout::Edit> edits = UndoLog::read(memory, remains.undo_log.begin);
  std::vector<RuntimeRange> edited;
  EditBatch batch(memory);
  edited.reserve(edits.size());
  for (const layout::Edit& edit : edits) {
    edited.push_back({edit.address, edit.address + edit.patched.size()});
  }
  for (Thread* thread : threads) step_out_of(edited, *thread, waiter);
  for (size_t index = edits.size(); index-- > 0;) batch.undo(edits[index]);
  WEFT_TRY(batch.commit());

  bool unused = true;
  for (Thread* thread : threads) {
    unused &= step_out_of(remains.regions, *thread, waiter);
    for (const SignalFrame& frame :
         find_signal_frames(thread->tid, thread->registers(), memory, remains.slots)) {
      unused &= !any_contains(remains.regions, RuntimeAddress(frame.registers.rip));
    }
  }
  return unused;
}

}  // namespace

Result<void> remove_dead_wefts_work(std::span<Thread* const> threads, RemoteSpace& space, Waiter& waiter) {
  Thread& worker = *threads.front();
  // First, since a program may read its window at any time, and that must not be unmapped.
  if (has_filled_window(worker.tid)) {
    WEFT_TRY(blank_windows(*WEFT_TRY(RemoteCalls::borrow(worker, space, waiter)), worker.tid));
  }
  const Remains remains = WEFT_TRY(find_remains(worker.tid, space.memory));
  if (remains.slots.empty() && remains.regions.empty()) return {};

  std::vector<RuntimeRange> unwanted = remains.slots;
  if (!remains.regions.empty()) {
    const bool unused = WEFT_TRY(restore_code(remains, threads, space.memory, waiter));
    if (remains.undo_log.size() != 0) unwanted.push_back(remains.undo_log);
    for (const RuntimeRange region : remains.regions) {
      WEFT_TRY(space.memory.write(region.begin, bytes_of(RegionHeader{.size = region.size()})));
      if (unused) unwanted.push_back({region.begin - layout::kSharedHeaderSize, region.end});
    }
  }
  for (Thread* thread : threads) {
    if (any_contains(remains.slots, RuntimeAddress(thread->registers().gs_base)))
      thread->registers().gs_base = 0;
  }
  const auto calls = WEFT_TRY(RemoteCalls::borrow(worker, space, waiter));
  for (const RuntimeRange range : unwanted) WEFT_TRY(calls->unmap(range));
  return {};
}

}  // namespace weft::process

// Weft's code and edits in one process: how they go in, and how they come out.
#pragma once

#include <set>
#include <span>
#include <unordered_set>

#include "base/copy_on_write.h"
#include "process/call_list.h"
#include "process/code_map.h"
#include "process/edit_batch.h"
#include "process/load_watch.h"
#include "process/shared_memory.h"
#include "process/undo_log.h"

namespace weft::process {

// A process in which no thread can run any code, and none is inside a probe body.
struct StoppedProcess {
  RemoteSpace& space;
  Waiter& waiter;
  std::vector<Thread*> threads;  // all but sleepers, and those that wait in vfork

  [[nodiscard]] Result<std::unique_ptr<RemoteCalls>> borrow_a_thread() const;
};

inline RuntimeRange with_header_view(RuntimeRange region) {
  return {region.begin - layout::kSharedHeaderSize, region.end};
}

class Installation {
 public:
  explicit Installation(std::unique_ptr<SharedMemory> shared) : shared_(std::move(shared)) {}

  [[nodiscard]] SharedMemory& shared() const { return *shared_; }
  [[nodiscard]] const CodeMap& code() const { return *code_; }

  // The one that probes read.
  [[nodiscard]] std::optional<RuntimeAddress> kernel_window() const { return kernel_window_; }
  void set_kernel_window(RuntimeAddress window) { kernel_window_ = window; }

  // Of all but the shared memory: now, and at the most while the plan is applied.
  [[nodiscard]] uint64_t mapped_size() const;
  [[nodiscard]] uint64_t mapped_size_with(const layout::Plan& plan) const;

  // Returns the removed detours whose code may still be run.
  Result<std::vector<layout::DetourId>> apply(layout::Plan plan, const StoppedProcess& process);
  // This part of a plan can be done while threads run.
  static Result<void> write_contents(const layout::Plan& plan, const Memory& memory);
  // For a plan that only removes, before the rest goes too.
  Result<void> take_out(layout::Plan& plan, const StoppedProcess& process);
  // Those of `places` at which a thread in a system call could not go on as it is.
  [[nodiscard]] std::set<RuntimeAddress> places_disturbed_by(const layout::Plan& plan,
                                                             const std::set<RuntimeAddress>& places) const;
  // Makes those edits of the detours again that the program has undone.
  Result<void> redo(std::span<const layout::DetourId> detours, const StoppedProcess& process);
  // Takes everything out of the process.
  Result<void> remove_from(const StoppedProcess& process) const;

  void note_fault(const LoadWatch::Fault& fault, const Memory& memory) {
    loads_.note_fault(fault, *code_, shared_->header(), memory);
  }
  void review_loads(const Memory& memory) { loads_.review(shared_->header(), memory); }

  // installation_forks.cpp, for a forked child that has a copy of it all.
  Result<void> remove_from_child(const StoppedProcess& child) const;
  // The child keeps the code, and gets shared memory of its own. After a failure it can still be cleaned.
  [[nodiscard]] Result<Installation> pass_on_to(const StoppedProcess& child, uint64_t common_from) const;

  // A thread in generated code that is about to get a signal is put at the program's own address, so that
  // its handler can unwind from there, and a core dump makes sense.
  void show_program_address(Thread& thread, const Memory& memory, bool will_return) const;
  [[nodiscard]] Registers program_registers(Registers registers, const Memory& memory) const;
  // Points the frames of those handlers back into generated code. A handler that is not `returning` may
  // be switching to a stack that weft never sees again.
  void complete_diversions(Thread& thread, const Memory& memory, bool returning);

 private:
  enum class FrameUse : uint8_t { returning, out_of_sight, about_to_be_moved };

  void correct_frames(Thread& thread, const Memory& memory, FrameUse use);
  [[nodiscard]] std::optional<uint64_t> size_of_new_undo_log(const layout::Plan& plan) const;
  Result<void> map_memory_for(const layout::Plan& plan, const StoppedProcess& process);
  Result<void> point_to_undo_log(std::span<const RuntimeRange> regions, const Memory& memory) const;
  Result<void> replace_undo_log(uint64_t size, RemoteCalls& calls, const Memory& memory);
  [[nodiscard]] std::vector<layout::Edit> edits_in_place() const;
  Result<void> map_region(RuntimeRange region, RemoteCalls& calls, const Memory& memory);
  Result<void> raise_semaphores(std::span<const RuntimeAddress> semaphores, const Memory& memory);
  void lower_semaphores(std::span<const RuntimeAddress> semaphores, const Memory& memory);
  Result<std::vector<layout::DetourId>> edit(layout::Plan& plan, EditBatch& batch,
                                             const StoppedProcess& process);
  void undo_edits(std::span<const layout::DetourId> detours, EditBatch& batch) const;
  void shorten_undo_log(const Memory& memory);
  void forget(RuntimeRange unloaded);
  // Returns whether nothing will run the generated code again.
  [[nodiscard]] Result<bool> restore_code(const StoppedProcess& process, bool edits_are_undone = false) const;
  void unmap_from(const StoppedProcess& process, bool code_is_unused) const;

  std::unique_ptr<SharedMemory> shared_;
  CopyOnWrite<CodeMap> code_;  // shared with the parent and the children that have inherited it
  LoadWatch loads_;
  std::optional<UndoLog> undo_log_;
  std::vector<RuntimeRange> regions_;
  std::vector<layout::Edit> semaphores_;
  // Where the frames point of handlers that may have switched to stacks that weft never sees.
  std::set<RuntimeAddress> frame_addresses_;
  std::optional<RuntimeAddress> kernel_window_;
  bool frames_may_be_hidden_ = false;
};

}  // namespace weft::process

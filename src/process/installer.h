// Puts shared memory and probes into a target and takes them out, each in a pause of its own.
#pragma once

#include "process/edit_watch.h"
#include "process/signal_repair.h"
#include "process/thread_slots.h"

namespace weft::process {

class Installer {
 public:
  Installer(Tracee& tracee, Pauser& pauser, ThreadSlots& slots, EditWatch& edit_watch, SignalRepair& repair)
      : tracee_(tracee), pauser_(pauser), slots_(slots), edit_watch_(edit_watch), signal_repair_(repair) {}

  // Finds the other processes that have the target's memory. They are seized in the first pause.
  void find_memory_sharers(pid_t task);
  // Returns the descriptor of the shared memory.
  Result<int> share(const Share& request);
  bool warm_pool();
  Result<std::vector<layout::DetourId>> apply(Apply request);
  Result<std::vector<uint64_t>> call_functions(std::span<const RuntimeAddress> functions);
  Result<void> show_kernel_view(const Descriptor& view, std::span<const RuntimeAddress> windows);
  // Leaves as many as can be taken out in one pause.
  Result<void> take_out_most_detours();
  // Within a pause.
  Result<void> remove_all();

 private:
  Result<void> seize_the_rest();
  Result<void> check_threads_can_be_probed(bool has_remains);

  Tracee& tracee_;
  Pauser& pauser_;
  ThreadSlots& slots_;
  EditWatch& edit_watch_;
  SignalRepair& signal_repair_;
  std::vector<pid_t> memory_sharers_;
};

}  // namespace weft::process

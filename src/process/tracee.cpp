#include "process/tracee.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "process/access.h"
#include "process/lingering.h"
#include "process/proc_files.h"

namespace weft::process {

bool Tracee::has_process(pid_t process) const {
  return std::ranges::any_of(threads, [&](const auto& entry) { return entry.second.pid == process; });
}

bool Tracee::is_in_shared_memory(RuntimeAddress address) const {
  return installation && std::ranges::any_of(shared().mappings(),
                                             [&](RuntimeRange mapping) { return mapping.contains(address); });
}

StoppedProcess Tracee::stopped_process() {
  StoppedProcess process{space, host.waiter, {}};
  for (auto& [tid, thread] : threads) {
    if (thread.state == Thread::State::stopped) process.threads.push_back(&thread);
  }
  // A vfork child is the last choice for remote calls: it has descriptors and handlers of its own.
  std::ranges::stable_partition(process.threads, [&](const Thread* thread) { return thread->pid == pid; });
  return process;
}

Result<bool> Tracee::seize_new_threads() {
  bool found_any = false;
  for (const pid_t tid : list_threads(pid)) {
    if (owns(tid)) continue;
    const std::vector<Thread> seized = seize_or_take_over(tid, pid, kTraceOptions);
    for (const Thread& thread : seized) found_any |= threads.try_emplace(thread.tid, thread).second;
    if (owns(tid)) continue;
    // It may have ended, or be the child of a seized thread, which is about to report it.
    const std::optional<TaskStatus> status = read_status(tid);
    const bool is_ending = !status || status->is_dead() || (!status->has_memory && !threads.empty());
    if (!is_ending && status->tracer != getpid()) return explain_refusal(tid);
  }
  return found_any;
}

void Tracee::ask_front_end(const Report& question) {
  unanswered++;
  report(question);
}

void Tracee::give_up(const Error& reason) {
  if (ending) return;
  ending = TargetEnded{id, TargetEnded::Cause::detached};
  report(ProcessLeftOut{pid, reason});
}

TargetEnded Tracee::last_report(TargetEnded::Cause cause) const {
  return {id, cause, ending ? ending->stop_site : RuntimeAddress(), read_ticks(), exit_status};
}

}  // namespace weft::process

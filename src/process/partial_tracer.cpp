#include "process/partial_tracer.h"

#include <unistd.h>

#include <algorithm>

#include "process/interruptible_calls.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"

namespace weft::process {
namespace {

// LeakSanitizer traces every thread at the exit. AddressSanitizer, which has it, keeps its shadow memory at
// the first of these addresses, and on its own it has its heap at one of the others.
bool may_check_for_leaks(pid_t pid) {
  constexpr std::array<uint64_t, 3> kAddresses = {0x7fff'8000, 0x5000'0000'0000, 0x6000'0000'0000};
  const Result<std::vector<MemoryMap>> maps = read_maps(live_thread_of(pid));
  return maps && std::ranges::any_of(*maps, [&](const MemoryMap& map) {
           return std::ranges::any_of(kAddresses, [&](uint64_t address) {
             return map.path.empty() && map.range.contains(RuntimeAddress(address));
           });
         });
}

}  // namespace

bool PartialTracer::interrupt(pid_t tid, pid_t pid) {
  if (!is_bystander(tid)) {
    Thread thread(tid, pid);
    if (!thread.seize(PTRACE_O_TRACESYSGOOD)) return false;
    threads_.insert_or_assign(tid, thread);
  }
  threads_.at(tid).interrupt();
  return true;
}

bool PartialTracer::may_have_bystanders(pid_t pid) {
  const auto [entry, is_new] = may_have_bystanders_.try_emplace(pid);
  if (is_new) entry->second = !may_check_for_leaks(pid);
  return entry->second;
}

void PartialTracer::add_bystander(pid_t tid, pid_t pid, bool and_its_threads) {
  if (!may_have_bystanders(pid)) return;
  Thread thread(tid, pid);
  const long options =
      PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | (and_its_threads ? PTRACE_O_TRACECLONE : 0);
  if (!threads_.contains(tid)) {
    thread.look_before_waking();
    if (!thread.seize(options)) return;
    threads_.try_emplace(tid, thread);
  }
  bystanders_.insert(tid);
}

void PartialTracer::add_bystander_if_fragile(pid_t tid, pid_t pid) {
  const auto slept_in = SystemCall::slept_in(pid, tid);
  if (slept_in && !goes_on_unchanged(slept_in->first)) add_bystander(tid, pid, false);
}

void PartialTracer::forget(pid_t tid) {
  threads_.erase(tid);
  bystanders_.erase(tid);
}

void PartialTracer::forget_lost() {
  std::erase_if(threads_, [&](const auto& entry) {
    if (is_bystander(entry.first)) return false;
    const std::optional<TaskStatus> status = read_status(entry.first);
    return !status || status->is_dead() || status->tracer != getpid();
  });
}

Thread* PartialTracer::take_in(const Event& event) {
  if (event.kind == Event::Kind::gone || event.kind == Event::Kind::executed) {
    forget(event.known_as());
    forget(event.tid);
    may_have_bystanders_.erase(event.tid);
  }
  if (event.kind == Event::Kind::gone) return nullptr;
  if (!threads_.contains(event.tid)) {
    // It is new, or has called exec.
    const pid_t pid = read_status(event.tid).value_or(TaskStatus{.process = event.tid}).process;
    threads_.try_emplace(event.tid, event.tid, pid);
    if (pid != event.tid && may_have_bystanders_.contains(pid)) add_bystander(event.tid, pid, true);
  }
  Thread& thread = threads_.at(event.tid);
  thread.note_stop(event);
  if (event.kind == Event::Kind::signal) thread.pending_signal = thread.signal_info();
  return &thread;
}

void PartialTracer::let_go_on(Thread& thread, const Event& event) {
  // Only at its next stop can the exec be repeated.
  if (event.kind == Event::Kind::executed) {
    thread.interrupt();
    return thread.resume();
  }
  look_for_signal_burst(thread, threads_);
  if (repeats_exec_for_privileges(thread)) bystanders_.erase(thread.tid);
  if (!is_bystander(thread.tid)) {
    if (thread.detach_unless_restarting()) forget(event.tid);
  } else if (!thread.resume_if_starved_by_timer()) {
    thread.resume();
  }
}

bool PartialTracer::answer_stops(const Visitor& visit) {
  waiter_.collect();
  const bool were_any = waiter_.queued() != 0;
  while (const std::optional<Event> event = waiter_.take([](const Event&) { return true; })) {
    Thread* thread = take_in(*event);
    if (thread == nullptr) continue;
    if (visit) visit(*thread);
    let_go_on(*thread, *event);
  }
  return were_any;
}

}  // namespace weft::process

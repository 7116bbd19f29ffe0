#include "features/profile/thread_holds.h"

#include <unistd.h>

#include "process/lingering.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"

namespace weft::profiling {

bool ThreadHolds::interrupt(pid_t tid, pid_t pid) {
  process::Thread thread(tid, pid);
  if (!thread.seize(PTRACE_O_TRACESYSGOOD)) return false;
  thread.interrupt();
  held_.insert_or_assign(tid, thread);
  return true;
}

void ThreadHolds::answer_stops(const Visitor& visit) {
  using process::Event;
  waiter_.collect();
  while (const std::optional<Event> event = waiter_.take([](const Event&) { return true; })) {
    if (event->kind != Event::Kind::gone) {
      process::Thread& thread = held_.try_emplace(event->tid, event->tid, event->tid).first->second;
      thread.note_stop(*event);
      if (event->kind == Event::Kind::signal) thread.pending_signal = thread.signal_info();
      visit(thread.tid, thread.registers());
      process::repeats_exec_for_privileges(thread);
      if (!thread.detach_unless_restarting()) continue;
    }
    held_.erase(event->tid);
  }
}

void ThreadHolds::forget_lost() {
  std::erase_if(held_, [](const auto& entry) {
    const std::optional<process::TaskStatus> status = process::read_status(entry.first);
    return !status || status->is_dead() || status->tracer != getpid();
  });
}

void ThreadHolds::leave() {
  forget_lost();
  process::linger(std::move(held_), waiter_);
}

}  // namespace weft::profiling

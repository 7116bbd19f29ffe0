#include "recipes/profile/thread_holds.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "process/proc_files.h"
#include "process/seccomp.h"
#include "process/thread.h"

namespace weft::recipes::profiling {
namespace {

constexpr int kStopAtCall = SIGTRAP | 0x80;
// The kernel's own code for "restart this call unless a handler runs".
constexpr long long kRestartWithoutHandler = -514;
constexpr long long kRestartIfAllowed = -512;

// A stop for a signal must pass it on. A stop for job control goes on by itself after the detach.
int signal_to_pass_on(int status) {
  return status >> 16 == 0 && WSTOPSIG(status) != kStopAtCall ? WSTOPSIG(status) : 0;
}

// A signal that is ignored wakes a thread only while it is traced.
bool is_due_to_tracing(pid_t tid, int status) {
  using process::signal_bit;
  if (status >> 16 == PTRACE_EVENT_STOP) return WSTOPSIG(status) == SIGTRAP;
  constexpr uint64_t kIgnoredByDefault =
      signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  const std::optional<process::TaskStatus> task = process::read_status(tid);
  return task && ((task->ignored_signals | (kIgnoredByDefault & ~task->caught_signals)) &
                  signal_bit(WSTOPSIG(status))) != 0;
}

bool run_with(pid_t tid, const user_regs_struct& registers) {
  return ptrace(PTRACE_SETREGS, tid, 0, &registers) == 0 && ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0;
}

}  // namespace

int ThreadHolds::interrupt(pid_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, 0, long{PTRACE_O_TRACESYSGOOD}) != 0) return errno;
  ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  held_[tid] = {};
  return 0;
}

// These two return whether the thread is still held.
bool ThreadHolds::on_first_stop(pid_t tid, Hold& hold, int status, const Visitor& visit) {
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, tid, 0, &registers) != 0) return false;
  visit(tid, registers);
  if (is_due_to_tracing(tid, status)) hold.transfer = Transfer::cut_short_in(tid, registers);
  if (hold.transfer) return run_with(tid, hold.transfer->next_call());
  // Calls such as epoll_wait fail whenever they are woken. close must not run twice.
  const auto call = static_cast<long long>(registers.orig_rax);
  if (call >= 0 && call != SYS_close && static_cast<long long>(registers.rax) == -EINTR) {
    registers.rax = static_cast<unsigned long long>(kRestartWithoutHandler);
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
  } else if (process::restart_is_at_risk(tid, registers)) {
    process::repeat_call_instead(registers);
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
  }
  return false;
}

// A signal that the program takes ends the transfer, as it would have without weft.
bool ThreadHolds::on_stop_in_rest(pid_t tid, Hold& hold, int status) {
  Transfer& transfer = *hold.transfer;
  bool goes_on = false;
  if (WSTOPSIG(status) != kStopAtCall) {
    goes_on = is_due_to_tracing(tid, status);
  } else if (!std::exchange(hold.is_in_call, !hold.is_in_call)) {
    return ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0;
  } else if (user_regs_struct registers{}; ptrace(PTRACE_GETREGS, tid, 0, &registers) == 0) {
    const auto result = static_cast<long long>(registers.rax);
    if (result > 0) transfer.advance(registers.rax);
    if (result < 0) transfer.note_failure(static_cast<int>(-result));
    goes_on = result > 0 ? !transfer.is_whole() : result == -EINTR || result == kRestartIfAllowed;
  }
  if (goes_on) return run_with(tid, transfer.next_call());
  ptrace(PTRACE_SETREGS, tid, 0, &transfer.outcome());
  return false;
}

void ThreadHolds::answer_stops(const Visitor& visit) {
  int status = 0;
  for (pid_t tid = 0; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
    if (WIFSTOPPED(status)) {
      Hold& hold = held_[tid];
      if (hold.transfer ? on_stop_in_rest(tid, hold, status) : on_first_stop(tid, hold, status, visit))
        continue;
      ptrace(PTRACE_DETACH, tid, 0, long{signal_to_pass_on(status)});
    }
    held_.erase(tid);
  }
}

bool ThreadHolds::any_left() {
  std::erase_if(held_, [](const auto& entry) {
    const std::optional<process::TaskStatus> status = process::read_status(entry.first);
    return !status || status->is_dead() || status->tracer != getpid();
  });
  return !held_.empty();
}

}  // namespace weft::recipes::profiling

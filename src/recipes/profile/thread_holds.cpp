#include "recipes/profile/thread_holds.h"

#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "process/proc_files.h"

namespace weft::recipes::profiling {
namespace {

constexpr int kStopAtCall = SIGTRAP | 0x80;
// The kernel's own code for "restart this call unless a handler runs".
constexpr long long kRestartWithoutHandler = -514;
constexpr unsigned long long kCodeSegment64 = 0x33;
constexpr unsigned long long kCallInstructionSize = 2;
constexpr unsigned kMemoryDevices = 1;

struct stat status_of_descriptor(pid_t tid, unsigned long long descriptor) {
  struct stat status {};
  stat(process::proc_path(tid, "fd/" + std::to_string(static_cast<int>(descriptor))).c_str(), &status);
  return status;
}

// Of the calls that give up half way when a thread is woken, those that take one buffer.
bool was_cut_short(pid_t tid, const user_regs_struct& registers) {
  const auto done = static_cast<long long>(registers.rax);
  if (done <= 0 || registers.cs != kCodeSegment64) return false;
  if (registers.orig_rax == SYS_getrandom) return registers.rax < registers.rsi;
  if (registers.rax >= registers.rdx) return false;
  switch (registers.orig_rax) {
    case SYS_write:
      return !S_ISREG(status_of_descriptor(tid, registers.rdi).st_mode);
    case SYS_sendto:
      return true;
    case SYS_read: {
      const struct stat status = status_of_descriptor(tid, registers.rdi);
      return S_ISCHR(status.st_mode) && major(status.st_rdev) == kMemoryDevices && minor(status.st_rdev) <= 9;
    }
    default:
      return false;
  }
}

user_regs_struct call_for_rest(user_regs_struct registers) {
  const bool has_descriptor = registers.orig_rax != SYS_getrandom;
  (has_descriptor ? registers.rsi : registers.rdi) += registers.rax;
  (has_descriptor ? registers.rdx : registers.rsi) -= registers.rax;
  registers.rax = registers.orig_rax;
  registers.rip -= kCallInstructionSize;
  return registers;
}

// A stop for a signal must pass it on. A stop for job control goes on by itself after the detach.
int signal_to_pass_on(int status) {
  return status >> 16 == 0 && WSTOPSIG(status) != kStopAtCall ? WSTOPSIG(status) : 0;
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
  const bool is_our_stop = status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP;
  if (is_our_stop && was_cut_short(tid, registers)) {
    hold.cut_short = registers;
    registers = call_for_rest(registers);
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
    return ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0;
  }
  // Calls such as epoll_wait fail whenever they are woken. close must not run twice.
  const auto call = static_cast<long long>(registers.orig_rax);
  if (call >= 0 && call != SYS_close && static_cast<long long>(registers.rax) == -EINTR) {
    registers.rax = static_cast<unsigned long long>(kRestartWithoutHandler);
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
  }
  return false;
}

// Any other stop is a signal's, which would have cut the transfer short as well.
bool ThreadHolds::on_stop_in_rest(pid_t tid, Hold& hold, int status) {
  const bool is_at_call = WSTOPSIG(status) == kStopAtCall;
  if (is_at_call && !std::exchange(hold.has_entered_rest, true))
    return ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0;
  user_regs_struct registers{};
  if (is_at_call && ptrace(PTRACE_GETREGS, tid, 0, &registers) == 0 &&
      static_cast<long long>(registers.rax) > 0)
    hold.cut_short->rax += registers.rax;
  ptrace(PTRACE_SETREGS, tid, 0, &*hold.cut_short);
  return false;
}

void ThreadHolds::answer_stops(const Visitor& visit) {
  int status = 0;
  for (pid_t tid = 0; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
    if (WIFSTOPPED(status)) {
      Hold& hold = held_[tid];
      if (hold.cut_short ? on_stop_in_rest(tid, hold, status) : on_first_stop(tid, hold, status, visit))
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

#include "process/seccomp.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "process/proc_files.h"
#include "process/system_call.h"

namespace weft::process {
namespace {

// Reading the status of that many takes as long as trying a suspension.
constexpr size_t kManyThreads = 32;

bool target_inherits_filters = false;

// It takes CAP_SYS_ADMIN, no filter on weft, and a kernel that was built for it. So a child is tried.
bool try_suspending() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return false;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent) pause();
    _exit(0);
  }
  const bool works = ptrace(PTRACE_SEIZE, child, nullptr, long{PTRACE_O_SUSPEND_SECCOMP}) == 0;
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return works;
}

bool can_suspend_filters() {
  static const bool kCan = try_suspending();
  return kCan;
}

}  // namespace

void trust_inherited_filters() { target_inherits_filters = true; }

// Filters can only be added, so a descendant with as many as weft has just weft's.
bool has_unknown_filter(pid_t thread) {
  const std::optional<TaskStatus> target = read_status(thread);
  if (!target || target->seccomp_mode == 0) return false;
  static const TaskStatus self = read_status(getpid()).value_or(TaskStatus{});
  return !target_inherits_filters || target->seccomp_mode != self.seccomp_mode ||
         target->seccomp_filters != self.seccomp_filters;
}

Result<void> check_filters(pid_t process, std::span<const pid_t> threads) {
  if (threads.size() > kManyThreads && can_suspend_filters()) return {};
  if (std::ranges::none_of(threads, has_unknown_filter) || can_suspend_filters()) return {};
  return error("target.seccomp", {{"pid", process}});
}

Result<void> check_restarts(pid_t process) {
  for (const pid_t tid : list_threads(process)) {
    const auto slept_in = SystemCall::slept_in(process, tid);
    if (slept_in && slept_in->first.number_before_restart(slept_in->second) == SYS_restart_syscall &&
        has_unknown_filter(tid) && !can_suspend_filters())
      return error("target.seccomp_restart", {{"pid", process}, {"tid", tid}});
  }
  return {};
}

bool has_readable_filter(pid_t thread) {
  return ptrace(PTRACE_SECCOMP_GET_FILTER, thread, nullptr, nullptr) >= 0;
}

bool restart_is_at_risk(pid_t thread) {
  // For root, this is a much quicker way to learn that there is no filter. A kernel that cannot suspend
  // filters gives the same answer for any thread.
  if (!has_readable_filter(thread) && errno == EINVAL && can_suspend_filters()) return false;
  return has_unknown_filter(thread);
}

}  // namespace weft::process

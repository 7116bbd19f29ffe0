#include "process/access.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/descriptor_limit.h"
#include "process/lingering.h"
#include "process/proc_files.h"
#include "process/seccomp.h"

namespace weft::process {
namespace {

int64_t yama_scope() {
  const Result<std::string> scope = read_file("/proc/sys/kernel/yama/ptrace_scope");
  return scope && !scope->empty() ? scope->front() - '0' : 0;
}

// The files of a process that is not dumpable belong to root.
bool is_dumpable(pid_t task) {
  struct stat file {};
  return stat(proc_path(task, "mem").c_str(), &file) != 0 || file.st_uid == geteuid();
}

// Exactly one field beside `pid` is set, and it selects the sentence that names the rule.
ErrorField refusing_rule(pid_t task, const TaskStatus& target, const TaskStatus& self) {
  const int64_t scope = yama_scope();
  if (!target.has_memory) return {"kernel_thread", target.name};
  if (scope == 3) return {"yama_disabled", scope};
  if ((self.permitted_capabilities >> CAP_SYS_PTRACE & 1U) == 0) {
    if (target.real_uid != self.real_uid) return {"owner", target.real_uid};
    if (target.effective_uid != self.real_uid) return {"owner", target.effective_uid};
    if (target.real_gid != self.real_gid) return {"group", target.real_gid};
    if (target.effective_gid != self.real_gid) return {"group", target.effective_gid};
    if ((target.permitted_capabilities & ~self.permitted_capabilities) != 0) {
      return {"capabilities", Hex{target.permitted_capabilities}};
    }
    if (!is_dumpable(task)) return {"not_dumpable", target.name};
    if (scope != 0) return {"yama_scope", scope};
  }
  return {"security_policy", target.name};
}

}  // namespace

pid_t tracer_of(pid_t pid) { return read_status(live_thread_of(pid)).value_or(TaskStatus{}).tracer; }

// Reading memory takes the same right as attaching.
Result<void> check_can_seize(pid_t pid) {
  WEFT_TRY(check_restarts(pid));
  const pid_t tracer = tracer_of(pid);
  const bool is_free = tracer == 0 || is_lingering(tracer);
  if (is_free && Descriptor::open(proc_path(live_thread_of(pid), "mem"), O_RDONLY)) return {};
  return explain_refusal(pid);
}

Error explain_refusal(pid_t task) {
  if (const Result<void> spare = check_spare_descriptors(1); !spare) return spare.error();
  if (const Result<void> own = check_proc_is_own(); !own) return own.error();
  const std::optional<TaskStatus> target = read_status(task);
  if (!target || target->is_dead()) return error("target.no_such_process", {{"pid", task}});
  if (target->tracer != 0) {
    const TaskStatus tracer = read_status(target->tracer).value_or(TaskStatus{});
    return error("target.already_traced",
                 {{"pid", target->process}, {"tracer", target->tracer}, {"tracer_name", tracer.name}});
  }
  const TaskStatus self = read_status(getpid()).value_or(TaskStatus{});
  return error("target.ptrace_denied", {{"pid", target->process}, refusing_rule(task, *target, self)});
}

}  // namespace weft::process

// After the kernel's kernel/ptrace.c, check_kill_permission() in kernel/signal.c, security/commoncap.c and
// Yama.
#include <linux/capability.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.h"
#include "features/why/rules.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

struct Other {
  int32_t id = 0;
  process::TaskStatus status;
  // The real, the effective and the saved one.
  std::array<uint32_t, 3> users{};
  std::array<uint32_t, 3> groups{};
};

std::optional<Other> read_other(int32_t id) {
  const std::optional<process::TaskStatus> status = process::read_status(id);
  const Result<std::string> text = read_file(process::proc_path(id, "status"));
  if (!status || !text) return std::nullopt;
  Other other{id, *status};
  const std::vector<std::string_view> users = split(value_in(*text, "Uid:"));
  const std::vector<std::string_view> groups = split(value_in(*text, "Gid:"));
  for (size_t index = 0; index < std::min({other.users.size(), users.size(), groups.size()}); index++) {
    other.users[index] = static_cast<uint32_t>(number_in(users[index]));
    other.groups[index] = static_cast<uint32_t>(number_in(groups[index]));
  }
  return other;
}

Error already_traced(int32_t pid, int32_t tracer) {
  const std::string name = process::read_status(tracer).value_or(process::TaskStatus{}).name;
  return error("why.already_traced", {{"pid", pid}, {"tracer", tracer}, {"tracer_name", name}});
}

// A process that is ending has no memory either, so only the flag tells.
bool is_kernel_thread(int32_t id) {
  constexpr size_t kFlagsAfterName = 7;
  constexpr uint64_t kKernelThreadFlag = 0x00200000;
  const Result<std::string> line = read_file(process::proc_path(id, "stat"));
  if (!line) return false;
  const std::vector<std::string_view> columns = split(std::string_view(*line).substr(line->rfind(')') + 1));
  return columns.size() >= kFlagsAfterName &&
         (number_in(columns[kFlagsAfterName - 1]) & kKernelThreadFlag) != 0;
}

bool descends_from(int32_t pid, int32_t ancestor) {
  constexpr int kMostGenerations = 4096;
  for (int step = 0; step < kMostGenerations && pid > 0 && pid != ancestor; step++) {
    pid = process::read_status(pid).value_or(process::TaskStatus{}).parent;
  }
  return pid == ancestor;
}

Result<void> check_may_trace(const Failure& failure, const Other& other) {
  const weft_credentials& who = failure.scene.credentials;
  const int64_t scope = read_number("/proc/sys/kernel/yama/ptrace_scope").value_or(0);
  const bool is_capable =
      failure.has_everywhere(CAP_SYS_PTRACE) ||
      (failure.has(CAP_SYS_PTRACE) && namespace_of(other.id, "user") == failure.scene.user_namespace);
  if (!is_capable) {
    for (const uint32_t user : other.users) {
      if (user != who.uid)
        return error("why.traces_other_user", {{"pid", other.id}, {"owner", user}, {"uid", who.uid}});
    }
    for (const uint32_t group : other.groups) {
      if (group != who.gid)
        return error("why.traces_other_group", {{"pid", other.id}, {"group", group}, {"gid", who.gid}});
    }
    // The files of a process that is not dumpable belong to root.
    struct stat file {};
    if (other.status.has_memory && stat(process::proc_path(other.id, "mem").c_str(), &file) == 0 &&
        file.st_uid != who.uid)
      return error("why.not_dumpable", {{"pid", other.id}});
    if (const uint64_t extra = other.status.permitted_capabilities & ~who.permitted_capabilities; extra != 0)
      return error("why.traces_more_capable", {{"pid", other.id}, {"capabilities", Hex{extra}}});
  }
  const bool is_refused =
      scope >= 3 ||
      (!is_capable &&
       (scope == 2 || (scope == 1 && !descends_from(other.status.process, failure.head.call.pid))));
  // With 1, the other may have named its tracer, which nothing shows.
  return is_refused ? inferred(error("why.yama", {{"pid", other.id}, {"scope", scope}})) : Result<void>();
}

Result<void> check_attach(const Failure& failure, const Other& other) {
  if (is_kernel_thread(other.id)) return error("why.kernel_thread", {{"pid", other.id}});
  if (other.status.process == failure.head.call.pid) return error("why.traces_itself", {{"pid", other.id}});
  WEFT_TRY(check_may_trace(failure, other));
  if (other.status.is_dead()) return error("why.zombie", {{"pid", other.id}});
  return other.status.tracer != 0 ? already_traced(other.id, other.status.tracer) : Result<void>();
}

Result<void> check_ptrace(const Failure& failure, const Other& other) {
  const uint64_t request = failure.argument("request");
  if (request == PTRACE_ATTACH || request == PTRACE_SEIZE)
    return failure.is(EPERM) ? check_attach(failure, other) : Result<void>();
  if (!failure.is(ESRCH)) return {};
  if (other.status.tracer != failure.tid())
    return error("why.not_the_tracer", {{"pid", other.id}, {"tracer", other.status.tracer}});
  return error("why.tracee_is_running", {{"pid", other.id}});
}

Result<void> check_may_signal(const Failure& failure, const Other& other) {
  const weft_credentials& who = failure.scene.credentials;
  const auto is_own = [&](uint32_t user) { return user == who.uid || user == who.euid; };
  if (is_own(other.users[0]) || is_own(other.users[2]) || failure.has_everywhere(CAP_KILL)) return {};
  return error("why.signals_other_user", {{"pid", other.id}, {"owner", other.users[0]}, {"uid", who.euid}});
}

Result<void> check_other(const Failure& failure) {
  if (failure.is_call({__NR_ptrace}) && failure.argument("request") == PTRACE_TRACEME) {
    const int32_t tracer = process::read_status(failure.tid()).value_or(process::TaskStatus{}).tracer;
    return tracer != 0 && failure.is(EPERM) ? already_traced(failure.tid(), tracer) : Result<void>();
  }
  const bool signals = failure.is_call({__NR_kill, __NR_tkill, __NR_tgkill, __NR_rt_sigqueueinfo});
  const bool reads = failure.is_call({__NR_process_vm_readv, __NR_process_vm_writev});
  const auto id =
      static_cast<int32_t>(failure.argument(failure.is_call({__NR_tkill, __NR_tgkill}) ? "tid" : "pid"));
  // In another namespace, the number means another process than it does here.
  if (id <= 0 || failure.scene.pid_namespace != namespace_of(getpid(), "pid")) return {};
  // The caller may have ended since.
  const bool is_caller = id == failure.tid() || id == failure.head.call.pid;
  const std::optional<Other> other =
      is_caller ? Other{id, {.process = failure.head.call.pid}} : read_other(id);
  if (is_caller && !failure.is_call({__NR_ptrace})) return {};
  if (!other) return failure.is(ESRCH) ? error("why.no_such_process", {{"pid", id}}) : Result<void>();
  if (failure.is_call({__NR_ptrace})) return check_ptrace(failure, *other);
  if (!failure.is(EPERM)) return {};
  return signals ? check_may_signal(failure, *other)
         : reads ? check_may_trace(failure, *other)
                 : Result<void>();
}

struct Privilege {
  int capability;
  std::string_view name;
  std::string_view calls;
};

constexpr Privilege kPrivileges[] = {
    {CAP_SYS_ADMIN, "CAP_SYS_ADMIN",
     "mount umount2 pivot_root fsopen fsmount move_mount mount_setattr setns sethostname setdomainname "
     "swapon swapoff"},
    {CAP_SYS_CHROOT, "CAP_SYS_CHROOT", "chroot"},
    {CAP_SETUID, "CAP_SETUID", "setuid setreuid setresuid"},
    {CAP_SETGID, "CAP_SETGID", "setgid setregid setresgid setgroups"},
    {CAP_MKNOD, "CAP_MKNOD", "mknod mknodat"},
    {CAP_NET_RAW, "CAP_NET_RAW", "socket"},
    {CAP_SYS_NICE, "CAP_SYS_NICE", "setpriority sched_setscheduler sched_setattr sched_setparam"},
    {CAP_SYS_TIME, "CAP_SYS_TIME", "settimeofday clock_settime adjtimex"},
    {CAP_SYS_MODULE, "CAP_SYS_MODULE", "init_module finit_module delete_module"}};

}  // namespace

Result<void> examine_other_process(const Failure& failure) {
  if (!failure.is(EPERM) && !failure.is(ESRCH)) return {};
  const Result<void> found = check_other(failure);
  return found ? found : failure.seen_later(found.error());
}

// A seccomp filter answers before the kernel asks for the capability.
Error missing_capability(const Failure& failure, std::vector<std::string> capabilities) {
  const Error cause = error("why.missing_capability", {{"capability", std::move(capabilities)},
                                                       {"uid", failure.scene.credentials.euid}});
  return failure.scene.seccomp_mode != 0 ? inferred(cause) : cause;
}

Result<void> examine_privileges(const Failure& failure) {
  if (!failure.is(EPERM) && !(failure.is(EACCES) && failure.is_call({__NR_setpriority}))) return {};
  for (const Privilege& privilege : kPrivileges) {
    const std::vector<std::string_view> calls = split(privilege.calls);
    if (std::ranges::find(calls, failure.call.name()) == calls.end() || failure.has(privilege.capability))
      continue;
    // Most of these calls need it only for some arguments.
    return inferred(missing_capability(failure, {std::string(privilege.name)}));
  }
  return {};
}

}  // namespace weft::why

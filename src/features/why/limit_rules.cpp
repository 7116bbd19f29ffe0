// After copy_process() in the kernel's kernel/fork.c, do_prlimit() in kernel/sys.c, and kernel/cgroup/pids.c.
#include <linux/capability.h>
#include <sys/resource.h>

#include <filesystem>

#include "base/descriptor.h"
#include "features/why/rules.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

// The controller has a hierarchy of its own in version 1, and else is in the unified one.
std::filesystem::path pids_group_of(int32_t tid) {
  const Result<std::string> groups = read_file(process::proc_path(tid, "cgroup"));
  if (!groups) return {};
  for (const std::string_view line : split(*groups, "\n")) {
    if (const size_t at = line.find(":pids:"); at != std::string_view::npos)
      return "/sys/fs/cgroup/pids" + std::string(line.substr(line.find(':', at + 1) + 1));
  }
  return "/sys/fs/cgroup" + std::string(value_in(*groups, "0::"));
}

Result<void> check_task_limits(const Failure& failure) {
  const weft_scene& scene = failure.scene;
  const uint64_t limit = failure.soft_limit(RLIMIT_NPROC);
  const bool is_exec = failure.is_call({__NR_execve});
  const bool is_exempt =
      !is_exec && (scene.credentials.uid == 0 || failure.has_everywhere(CAP_SYS_RESOURCE) ||
                   failure.has_everywhere(CAP_SYS_ADMIN));
  const uint64_t tasks = scene.tasks_of_user + (is_exec ? 0 : 1);
  if (!is_exempt && tasks > limit)
    return error("why.too_many_processes",
                 {{"uid", scene.credentials.uid}, {"value", tasks}, {"limit", amount(limit)}});
  for (std::filesystem::path group = pids_group_of(failure.tid()); group.has_relative_path();
       group = group.parent_path()) {
    const std::optional<int64_t> most = read_number(group / "pids.max");
    const std::optional<int64_t> current = read_number(group / "pids.current");
    if (!most || current < most) continue;
    return failure.seen_later(error("why.cgroup_task_limit",
                                    {{"cgroup", group.native()}, {"value", *current + 1}, {"limit", *most}}));
  }
  return {};
}

Result<void> check_new_limit(const Failure& failure) {
  const auto resource = static_cast<uint32_t>(failure.argument("resource"));
  const std::optional<rlimit> wanted =
      failure.content(failure.is_call({__NR_setrlimit}) ? "rlimit" : "new_limit").as<rlimit>();
  if (!wanted || resource >= WEFT_LIMITS) return {};
  std::string name;
  syscalls::constants_called("resource")->append(name, resource);
  const int64_t hard = amount(wanted->rlim_max);
  if (failure.is(EINVAL) && wanted->rlim_cur > wanted->rlim_max)
    return error("why.soft_limit_above_hard",
                 {{"resource", name}, {"value", amount(wanted->rlim_cur)}, {"limit", hard}});
  // For another process, the right to touch it comes first.
  const auto pid = static_cast<int32_t>(failure.argument("pid"));
  if (!failure.is(EPERM) || (pid != 0 && pid != failure.head.call.pid)) return {};
  const int64_t most_open = read_number("/proc/sys/fs/nr_open").value_or(INT64_MAX);
  if (resource == RLIMIT_NOFILE && hard > most_open)
    return error("why.above_nr_open", {{"value", hard}, {"limit", most_open}});
  const uint64_t old_hard = failure.scene.limits[resource].hard;
  if (wanted->rlim_max <= old_hard || failure.has_everywhere(CAP_SYS_RESOURCE)) return {};
  return error("why.raises_hard_limit", {{"resource", name}, {"value", hard}, {"limit", amount(old_hard)}});
}

}  // namespace

Result<void> examine_limits(const Failure& failure) {
  if (failure.is_call({__NR_clone, __NR_clone3, __NR_fork, __NR_vfork, __NR_execve}) && failure.is(EAGAIN))
    return check_task_limits(failure);
  if (failure.is(EAGAIN) && failure.is_call({__NR_timer_create, __NR_rt_sigqueueinfo, __NR_rt_tgsigqueueinfo,
                                             __NR_tkill, __NR_tgkill}))
    return inferred(error("why.too_many_signals"));
  return failure.is_call({__NR_setrlimit, __NR_prlimit64}) ? check_new_limit(failure) : Result<void>();
}

}  // namespace weft::why

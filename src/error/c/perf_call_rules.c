// What the system call itself checks, around the attributes and the unit: rights, limits, target and group.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "perf_inquiry.h"

static bool check_flags(const struct inquiry* it) {
  const unsigned long known =
      PERF_FLAG_FD_NO_GROUP | PERF_FLAG_FD_OUTPUT | PERF_FLAG_PID_CGROUP | PERF_FLAG_FD_CLOEXEC;
  const unsigned long others = it->call->flags & ~known;
  return CAUSE(it, others != 0 && weft_perf_ask((struct perf_event_attr){0}, others) == EINVAL, EINVAL,
               kObserved, "perf.unknown_flags", ATTRIBUTE("flags"), weft_hex("bits", others));
}

// Only some distributions' kernels, Debian's among them, give a meaning to a level above 2.
static bool is_forbidden(const struct inquiry* it) {
  if (it->paranoid <= 2 || has_capability(it, CAP_SYS_ADMIN)) return false;
  return it->call->caller != 0 || weft_perf_ask((struct perf_event_attr){0}, 0) == EACCES;
}

static bool check_rights_and_rate(const struct inquiry* it) {
  const struct perf_event_attr* attr = &it->attr;
  const int64_t rate = weft_perf_number_in("/proc/sys/kernel/perf_event_max_sample_rate", INT64_MAX);
  return CAUSE(it, is_forbidden(it), EACCES, evidence_of_rights(it), "perf.forbidden",
               PAST_LIMIT(it->paranoid, 2)) ||
         kernel_is_denied(it, !attr->exclude_kernel, "exclude_kernel") ||
         kernel_is_denied(it, attr->text_poke, "text_poke") ||
         CAUSE(it, attr->namespaces && !may_monitor(it), EACCES, evidence_of_rights(it),
               "perf.needs_capability", ATTRIBUTE("namespaces"), weft_text("capability", "CAP_PERFMON")) ||
         CAUSE(it, attr->freq && attr->sample_freq > (uint64_t)rate, EINVAL, kObserved,
               "perf.frequency_too_high", ATTRIBUTE("sample_freq"), weft_unsigned("value", attr->sample_freq),
               weft_signed("limit", rate)) ||
         CAUSE(it, !attr->freq && attr->sample_period > INT64_MAX, EINVAL, kObserved, "perf.period_too_large",
               ATTRIBUTE("sample_period"), weft_unsigned("value", attr->sample_period),
               weft_signed("limit", INT64_MAX)) ||
         kernel_is_denied(it, samples(it, PERF_SAMPLE_PHYS_ADDR), "PERF_SAMPLE_PHYS_ADDR") ||
         CAUSE(it, samples(it, PERF_SAMPLE_REGS_INTR), EPERM, kInferred, "perf.locked_down",
               ATTRIBUTE("PERF_SAMPLE_REGS_INTR"));
}

// Only recent kernels check this, and early. It is named only where no rule of all kernels fits.
static bool check_kernel_stacks(const struct inquiry* it) {
  return kernel_is_denied(it, samples(it, PERF_SAMPLE_CALLCHAIN) && !it->attr.exclude_callchain_kernel,
                          "exclude_callchain_kernel");
}

static bool check_descriptors(const struct inquiry* it) {
  const struct weft_perf_call* call = it->call;
  uint64_t limit = 0;
  if (CAUSE(it, weft_perf_descriptor_limit_of(call->caller, &limit), EMFILE, kObserved,
            "perf.descriptor_limit", PAST_LIMIT(limit, limit))) {
    return true;
  }
  if (call->group_fd == -1) return false;
  char file[PATH_MAX];
  const enum weft_perf_descriptor group = weft_perf_descriptor_of(call->caller, call->group_fd, file);
  const struct weft_field number = weft_signed("descriptor", call->group_fd);
  const bool is_only_one = (call->flags & PERF_FLAG_PID_CGROUP) == 0;
  return CAUSE(it, group == WEFT_PERF_CLOSED, EBADF, kObserved, "perf.group_not_open", ATTRIBUTE("group_fd"),
               number) ||
         CAUSE(it, group == WEFT_PERF_OTHER_FILE || (group == WEFT_PERF_UNSEEN && is_only_one), EBADF,
               group == WEFT_PERF_UNSEEN ? kInferred : kObserved, "perf.group_not_an_event",
               ATTRIBUTE("group_fd"), number, weft_text("file", file));
}

static bool check_target(const struct inquiry* it) {
  const struct weft_perf_call* call = it->call;
  const struct perf_event_attr* attr = &it->attr;
  const int64_t last_cpu = weft_perf_last_cpu();
  return CAUSE(it, has_task(it), ESRCH, kObserved, "perf.no_such_process", ATTRIBUTE("pid"),
               weft_signed("process", call->pid)) ||
         CAUSE(it, call->cpu == -1 && !has_task(it), EINVAL, kObserved, "perf.no_target", ATTRIBUTE("cpu")) ||
         CAUSE(it, call->cpu < -1 || call->cpu > last_cpu, EINVAL, kObserved, "perf.no_such_cpu",
               ATTRIBUTE("cpu"), PAST_LIMIT(call->cpu, last_cpu)) ||
         CAUSE(it, attr->sigtrap && !has_task(it), EINVAL, kObserved, "perf.attribute_needs_another",
               ATTRIBUTE("sigtrap"), weft_text("other", "pid")) ||
         CAUSE(it, attr->inherit && samples(it, PERF_SAMPLE_READ) && !samples(it, PERF_SAMPLE_TID), EINVAL,
               kObserved, "perf.inherited_read", ATTRIBUTE("inherit"));
}

static bool is_event_clock(int32_t clock) {
  return clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_REALTIME ||
         clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
}

static bool check_stack_and_clock(const struct inquiry* it) {
  const struct perf_event_attr* attr = &it->attr;
  const int64_t depth = weft_perf_number_in("/proc/sys/kernel/perf_event_max_stack", INT64_MAX);
  const bool is_cgroup = (it->call->flags & PERF_FLAG_PID_CGROUP) != 0;
  const bool is_monotonic = attr->clockid == CLOCK_MONOTONIC || attr->clockid == CLOCK_MONOTONIC_RAW;
  return CAUSE(it, is_cgroup, EBADF, kInferred, "perf.not_a_cgroup", ATTRIBUTE("pid"),
               weft_signed("descriptor", it->call->pid)) ||
         CAUSE(it, attr->sample_max_stack > depth, EOVERFLOW, kObserved, "perf.stack_too_deep",
               ATTRIBUTE("sample_max_stack"), PAST_LIMIT(attr->sample_max_stack, depth)) ||
         CAUSE(it, attr->use_clockid && !is_event_clock(attr->clockid), EINVAL, kObserved, "perf.bad_clock",
               ATTRIBUTE("clockid"), weft_signed("value", attr->clockid)) ||
         CAUSE(it, attr->use_clockid && !is_monotonic && attr->type != PERF_TYPE_SOFTWARE, EINVAL, kInferred,
               "perf.clock_not_for_unit", ATTRIBUTE("clockid"), weft_signed("value", attr->clockid));
}

static bool check_access(const struct inquiry* it) {
  const struct weft_perf_call* call = it->call;
  const bool is_another = has_task(it) && call->pid != 0 && !may_monitor(it);
  struct weft_perf_credentials target = {0};
  const bool knows_both = is_another && it->knows_caller && weft_perf_shares_process_ids(call->caller) &&
                          weft_perf_credentials_of(call->pid, &target);
  char online[64];
  snprintf(online, sizeof online, "/sys/devices/system/cpu/cpu%d/online", call->cpu);
  return CAUSE(it, knows_both && target.uid != it->caller.uid, EACCES, kObserved,
               "perf.process_of_another_user", ATTRIBUTE("pid"), weft_signed("process", call->pid),
               weft_signed("owner", target.uid), weft_signed("uid", it->caller.uid)) ||
         CAUSE(it, !has_task(it) && it->paranoid > 0 && !may_monitor(it), EACCES, evidence_of_rights(it),
               "perf.whole_cpu_not_allowed", ATTRIBUTE("pid"), PAST_LIMIT(it->paranoid, 0)) ||
         check_kernel_stacks(it) ||
         CAUSE(it, is_another, EACCES, kInferred, "perf.process_not_traceable", ATTRIBUTE("pid"),
               weft_signed("process", call->pid)) ||
         CAUSE(it, weft_perf_number_in(online, 1) == 0, ENODEV, kObserved, "perf.cpu_offline",
               ATTRIBUTE("cpu"), weft_signed("value", call->cpu));
}

// A group's leader shows nothing of itself, so what does not fit it can only be inferred.
static bool check_group(const struct inquiry* it) {
  if (it->call->group_fd == -1) return false;
  const struct weft_field number = weft_signed("descriptor", it->call->group_fd);
  const bool is_member = (it->call->flags & PERF_FLAG_FD_NO_GROUP) == 0;
  return CAUSE(it, is_member && (it->attr.pinned || it->attr.exclusive), EINVAL, kObserved,
               "perf.only_for_leader", ATTRIBUTE(it->attr.pinned ? "pinned" : "exclusive")) ||
         CAUSE(it, it->attr.type != PERF_TYPE_TRACEPOINT, EINVAL, kInferred, "perf.group_mismatch",
               ATTRIBUTE("group_fd"), number) ||
         CAUSE(it, is_member, E2BIG, kInferred, "perf.group_too_large", ATTRIBUTE("group_fd"), number);
}

bool weft_perf_check_call(const struct inquiry* it) {
  const struct weft_perf_call* call = it->call;
  const bool is_cgroup = (call->flags & PERF_FLAG_PID_CGROUP) != 0;
  const struct weft_field config = weft_unsigned("value", it->attr.config);
  if (CAUSE(it, access("/proc/sys/kernel/perf_event_paranoid", F_OK) != 0, ENOSYS, kObserved,
            "perf.not_in_kernel", weft_text("option", "CONFIG_PERF_EVENTS")) ||
      check_flags(it) || CAUSE(it, true, EFAULT, kObserved, "perf.attr_unreadable", ATTRIBUTE("attr"))) {
    return true;
  }
  if (call->attr_size < offsetof(struct perf_event_attr, config)) return false;
  return weft_perf_check_attributes(it) || check_rights_and_rate(it) ||
         CAUSE(it, is_cgroup && (call->pid == -1 || call->cpu == -1), EINVAL, kObserved,
               "perf.cgroup_needs_cpu", ATTRIBUTE(call->pid == -1 ? "pid" : "cpu")) ||
         check_descriptors(it) || check_target(it) || weft_perf_check_unit(it) || check_stack_and_clock(it) ||
         check_access(it) || check_group(it) ||
         CAUSE(it, it->attr.type == PERF_TYPE_TRACEPOINT && call->group_fd == -1, EINVAL, kInferred,
               "perf.no_such_tracepoint", ATTRIBUTE("config"), config);
}

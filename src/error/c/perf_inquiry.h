// The search for the cause of one failed perf_event_open. The rules stand in the order of the kernel's checks
// (kernel/events/core.c), and the cause is the first that is broken and that gives the call's errno. So a
// rule that the running kernel does not have is passed over. Each function returns true once the cause is
// named.
#pragma once

#include <errno.h>
#include <linux/capability.h>

#include "perf_facts.h"

struct inquiry {
  const struct weft_perf_call* call;
  struct perf_event_attr attr;
  struct weft_perf_credentials caller;
  bool knows_caller;
  int64_t paranoid;
  struct weft_errors* errors;
};

enum evidence { kObserved, kInferred };

bool weft_perf_name_cause(const struct inquiry* it, enum evidence evidence, const char* name,
                          const struct weft_field* fields, size_t count);

#define CAUSE(it, is_broken, number, evidence, name, ...)                             \
  ((it)->call->error == (number) && (is_broken) &&                                    \
   weft_perf_name_cause(it, evidence, name, (const struct weft_field[]){__VA_ARGS__}, \
                        sizeof((const struct weft_field[]){__VA_ARGS__}) / sizeof(struct weft_field)))
#define ATTRIBUTE(name) weft_text("attribute", name)
#define PAST_LIMIT(value, limit) \
  weft_signed("value", (int64_t)(value)), weft_signed("limit", (int64_t)(limit))

static inline bool has_capability(const struct inquiry* it, unsigned number) {
  return (it->caller.capabilities >> number & 1) != 0;
}

static inline bool may_monitor(const struct inquiry* it) {
  return has_capability(it, CAP_PERFMON) || has_capability(it, CAP_SYS_ADMIN);
}

static inline enum evidence evidence_of_rights(const struct inquiry* it) {
  return it->knows_caller ? kObserved : kInferred;
}

static inline bool samples(const struct inquiry* it, uint64_t what) {
  return (it->attr.sample_type & what) != 0;
}

static inline bool has_task(const struct inquiry* it) {
  return it->call->pid != -1 && (it->call->flags & PERF_FLAG_PID_CGROUP) == 0;
}

// `attribute` is what asks to see the kernel.
static inline bool kernel_is_denied(const struct inquiry* it, bool is_wanted, const char* attribute) {
  return CAUSE(it, is_wanted && it->paranoid > 1 && !may_monitor(it), EACCES, evidence_of_rights(it),
               "perf.kernel_not_allowed", ATTRIBUTE(attribute), PAST_LIMIT(it->paranoid, 1));
}

bool weft_perf_check_attributes(const struct inquiry* it);
bool weft_perf_check_unit(const struct inquiry* it);
bool weft_perf_check_call(const struct inquiry* it);

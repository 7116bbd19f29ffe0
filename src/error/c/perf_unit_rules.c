// What the unit that serves the event checks: perf_init_event, and each unit's event_init.
#include <asm/perf_regs.h>
#include <linux/hw_breakpoint.h>
#include <string.h>

#include "perf_inquiry.h"

enum { kDebugRegisters = 4 };
static const uint64_t kEndOfUserSpace = (UINT64_C(1) << 56) - 4096;

static bool check_branch_stack(const struct inquiry* it, const struct weft_perf_unit* unit,
                               enum evidence evidence) {
  return CAUSE(it, samples(it, PERF_SAMPLE_BRANCH_STACK), EOPNOTSUPP, evidence, "perf.no_branch_stack",
               ATTRIBUTE("sample_type"), weft_text("unit", unit->name));
}

static bool check_breakpoint(const struct inquiry* it) {
  const uint64_t address = it->attr.bp_addr;
  const uint64_t length = it->attr.bp_len;
  const uint32_t type = it->attr.bp_type;
  const bool is_on_code = type == HW_BREAKPOINT_X;
  const bool is_good_length =
      is_on_code ? length == sizeof(long) : length != 0 && (length & (length - 1)) == 0;
  const bool is_in_kernel = address >= kEndOfUserSpace;
  return CAUSE(it, true, ENOSPC, kInferred, "perf.no_free_breakpoint",
               weft_signed("limit", kDebugRegisters)) ||
         CAUSE(it, type != HW_BREAKPOINT_W && type != HW_BREAKPOINT_RW && !is_on_code, EINVAL, kObserved,
               "perf.bad_breakpoint_type", ATTRIBUTE("bp_type"), weft_signed("value", type)) ||
         CAUSE(it, !is_good_length, EINVAL, kObserved, "perf.bad_breakpoint_length", ATTRIBUTE("bp_len"),
               weft_unsigned("value", length)) ||
         CAUSE(it, !is_on_code && length != 0 && address % length != 0, EINVAL, kObserved,
               "perf.breakpoint_unaligned", ATTRIBUTE("bp_addr"), weft_hex("address", address),
               weft_unsigned("length", length)) ||
         CAUSE(it, length > 8, EOPNOTSUPP, kObserved, "perf.breakpoint_too_long", ATTRIBUTE("bp_len"),
               PAST_LIMIT(length, 8)) ||
         CAUSE(it, is_in_kernel && it->attr.exclude_kernel, EINVAL, kObserved, "perf.attributes_conflict",
               ATTRIBUTE("exclude_kernel"), weft_text("other", "bp_addr")) ||
         CAUSE(it, is_in_kernel && !has_capability(it, CAP_SYS_ADMIN), EPERM, evidence_of_rights(it),
               "perf.needs_capability", ATTRIBUTE("bp_addr"), weft_text("capability", "CAP_SYS_ADMIN"));
}

static bool check_hardware(const struct inquiry* it, const struct weft_perf_unit* unit) {
  const struct perf_event_attr* attr = &it->attr;
  const struct weft_field event[] = {weft_signed("type", attr->type), weft_hex("config", attr->config)};
  return CAUSE(it, unit->name[0] == '\0', ENOENT, kObserved, "perf.no_hardware_counters", event[0],
               event[1]) ||
         CAUSE(it, unit->most_precise >= 0 && attr->precise_ip > unit->most_precise, EOPNOTSUPP, kObserved,
               "perf.too_precise", ATTRIBUTE("precise_ip"),
               PAST_LIMIT(attr->precise_ip, unit->most_precise)) ||
         CAUSE(it, attr->precise_ip != 0 && attr->sample_period == 0, EINVAL, kObserved,
               "perf.attribute_needs_another", ATTRIBUTE("precise_ip"),
               weft_text("other", "sample_period")) ||
         CAUSE(it, true, ENOENT, kInferred, "perf.no_such_counter", ATTRIBUTE("config"), event[0], event[1],
               weft_text("unit", unit->name)) ||
         check_branch_stack(it, unit, kInferred);
}

static bool check_named_unit(const struct inquiry* it, const struct weft_perf_unit* unit) {
  const struct perf_event_attr* attr = &it->attr;
  const struct weft_field name = weft_text("unit", unit->name);
  if (strcmp(unit->name, "kprobe") == 0 || strcmp(unit->name, "uprobe") == 0) {
    // Which of the two capabilities a uprobe takes has changed between versions.
    const char* capability = may_monitor(it) || unit->name[0] == 'u' ? "CAP_SYS_ADMIN" : "CAP_PERFMON";
    return CAUSE(it, !has_capability(it, CAP_SYS_ADMIN), EACCES, evidence_of_rights(it),
                 "perf.needs_capability", ATTRIBUTE(unit->name), weft_text("capability", capability)) ||
           check_branch_stack(it, unit, kObserved) ||
           CAUSE(it, true, ENOENT, kInferred, "perf.no_such_probe_target", ATTRIBUTE("config1"), name);
  }
  const bool only_counts = unit->counts_whole_cpus_only || strcmp(unit->name, "msr") == 0;
  const bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
                        attr->exclude_idle || attr->exclude_host || attr->exclude_guest;
  const enum evidence evidence = unit->counts_whole_cpus_only ? kInferred : kObserved;
  return CAUSE(it, unit->name[0] == '\0', ENOENT, kObserved, "perf.no_such_unit", ATTRIBUTE("type"),
               weft_signed("value", attr->type)) ||
         CAUSE(it, only_counts && attr->sample_period != 0, EINVAL, evidence, "perf.unit_cannot_sample",
               ATTRIBUTE("sample_period"), name) ||
         CAUSE(it, only_counts && excludes, EINVAL, evidence, "perf.unit_cannot_exclude", name) ||
         CAUSE(it, unit->counts_whole_cpus_only && it->call->pid != -1, EINVAL, kObserved,
               "perf.unit_needs_cpu", name);
}

static bool check_own_rules(const struct inquiry* it, const struct weft_perf_unit* unit) {
  switch (it->attr.type) {
    case PERF_TYPE_HARDWARE:
    case PERF_TYPE_HW_CACHE:
    case PERF_TYPE_RAW:
      return check_hardware(it, unit);
    case PERF_TYPE_SOFTWARE:
      return check_branch_stack(it, unit, kObserved) ||
             CAUSE(it, it->attr.config >= PERF_COUNT_SW_MAX, ENOENT, kObserved, "perf.no_such_software_event",
                   ATTRIBUTE("config"), PAST_LIMIT(it->attr.config, PERF_COUNT_SW_MAX - 1));
    case PERF_TYPE_TRACEPOINT:
      return check_branch_stack(it, unit, kObserved) ||
             CAUSE(it, it->paranoid > -1 && !may_monitor(it), EPERM, kInferred,
                   "perf.tracepoint_data_not_allowed", PAST_LIMIT(it->paranoid, -1));
    case PERF_TYPE_BREAKPOINT:
      return check_branch_stack(it, unit, kObserved) || check_breakpoint(it);
    default:
      return check_named_unit(it, unit);
  }
}

bool weft_perf_check_unit(const struct inquiry* it) {
  const struct perf_event_attr* attr = &it->attr;
  uint32_t type = attr->type;
  if (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE) {
    type = (uint32_t)(attr->config >> PERF_PMU_TYPE_SHIFT);
    if (type == 0) type = PERF_TYPE_RAW;
  }
  const struct weft_perf_unit unit = weft_perf_unit_for(type);
  const uint64_t vectors = (attr->sample_regs_user | attr->sample_regs_intr) >> PERF_REG_X86_XMM0;
  return check_own_rules(it, &unit) ||
         CAUSE(it, vectors != 0, EOPNOTSUPP, kObserved, "perf.no_vector_registers",
               weft_text("unit", unit.name)) ||
         CAUSE(it, attr->aux_output, EOPNOTSUPP, kObserved, "perf.no_aux_output", ATTRIBUTE("aux_output"),
               weft_text("unit", unit.name));
}

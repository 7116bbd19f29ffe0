// What the kernel checks as it copies the attributes in: perf_copy_attr.
#include <asm/perf_regs.h>
#include <string.h>

#include "perf_inquiry.h"

enum { kLargestAttr = 4096, kLargestUserStack = 65528 };

static bool check_size(const struct inquiry* it) {
  const uint32_t size = it->attr.size != 0 ? it->attr.size : PERF_ATTR_SIZE_VER0;
  if (CAUSE(it, size < PERF_ATTR_SIZE_VER0, E2BIG, kObserved, "perf.attr_too_small", ATTRIBUTE("size"),
            PAST_LIMIT(size, PERF_ATTR_SIZE_VER0)) ||
      CAUSE(it, size > kLargestAttr, E2BIG, kObserved, "perf.attr_too_large", ATTRIBUTE("size"),
            PAST_LIMIT(size, kLargestAttr))) {
    return true;
  }
  const uint32_t known = it->call->error == E2BIG ? weft_perf_kernel_attr_size() : 0;
  const unsigned char* bytes = it->call->attr;
  size_t offset = known;
  while (offset < it->call->attr_size && bytes[offset] == 0) offset++;
  return CAUSE(it, known != 0 && offset < size, E2BIG, offset < it->call->attr_size ? kObserved : kInferred,
               "perf.attr_too_new", ATTRIBUTE("size"), PAST_LIMIT(size, known));
}

// A newer kernel knows more bits than these headers do, so it is asked about each.
static uint64_t refused_bits(const struct inquiry* it, struct perf_event_attr base, size_t offset,
                             uint64_t known) {
  uint64_t wanted = 0;
  uint64_t needed = 0;
  memcpy(&wanted, (const char*)&it->attr + offset, sizeof wanted);
  memcpy(&needed, (const char*)&base + offset, sizeof needed);
  uint64_t refused = 0;
  for (uint64_t bit = 1; bit != 0 && it->call->error == EINVAL; bit <<= 1) {
    if ((wanted & ~known & bit) == 0) continue;
    const uint64_t word = needed | bit;
    memcpy((char*)&base + offset, &word, sizeof word);
    if (weft_perf_ask(base, 0) == EINVAL) refused |= bit;
  }
  return refused;
}

static bool has_unknown_bits(const struct inquiry* it, const char* name, const char* attribute,
                             uint64_t bits) {
  return CAUSE(it, bits != 0, EINVAL, kObserved, name, ATTRIBUTE(attribute), weft_hex("bits", bits));
}

static bool check_bits(const struct inquiry* it) {
  const struct perf_event_attr plain = {0};
  const size_t read_format = offsetof(struct perf_event_attr, read_format);
  const uint64_t known_flags = (UINT64_C(1) << 38) - 1;  // up to `sigtrap`
  const struct perf_event_attr second = {.__reserved_2 = it->attr.__reserved_2};
  const struct perf_event_attr third = {.__reserved_3 = it->attr.__reserved_3};
  const char* const reserved = "perf.reserved_bits";
  return has_unknown_bits(it, reserved, "__reserved_1",
                          refused_bits(it, plain, read_format + 8, known_flags)) ||
         has_unknown_bits(it, reserved, "__reserved_2",
                          weft_perf_ask(second, 0) == EINVAL ? second.__reserved_2 : 0) ||
         has_unknown_bits(it, reserved, "__reserved_3",
                          weft_perf_ask(third, 0) == EINVAL ? third.__reserved_3 : 0) ||
         has_unknown_bits(it, "perf.unknown_sample_type", "sample_type",
                          refused_bits(it, plain, offsetof(struct perf_event_attr, sample_type),
                                       (PERF_SAMPLE_MAX - 1) & ~(uint64_t)PERF_SAMPLE_CGROUP)) ||
         has_unknown_bits(it, "perf.unknown_read_format", "read_format",
                          refused_bits(it, plain, read_format, PERF_FORMAT_LOST - 1));
}

static bool check_branches(const struct inquiry* it) {
  if (!samples(it, PERF_SAMPLE_BRANCH_STACK)) return false;
  const struct perf_event_attr base = {
      .sample_type = PERF_SAMPLE_BRANCH_STACK,
      .branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY};
  const uint64_t wanted = it->attr.branch_sample_type;
  const uint64_t levels = wanted & (uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL;
  const bool is_privileged =
      levels != 0 ? levels != PERF_SAMPLE_BRANCH_USER : !it->attr.exclude_kernel || !it->attr.exclude_hv;
  return has_unknown_bits(it, "perf.unknown_branch_type", "branch_sample_type",
                          refused_bits(it, base, offsetof(struct perf_event_attr, branch_sample_type),
                                       PERF_SAMPLE_BRANCH_MAX - 1)) ||
         CAUSE(it, wanted == levels, EINVAL, kObserved, "perf.no_branch_type",
               ATTRIBUTE("branch_sample_type")) ||
         kernel_is_denied(it, is_privileged, "branch_sample_type");
}

static bool check_registers(const struct inquiry* it, uint64_t sample, const char* attribute, uint64_t mask) {
  const uint64_t segments = UINT64_C(0xf) << PERF_REG_X86_DS;
  const uint64_t unused = (UINT64_C(1) << PERF_REG_X86_XMM0) - (UINT64_C(1) << PERF_REG_X86_64_MAX);
  return samples(it, sample) &&
         (CAUSE(it, mask == 0, EINVAL, kObserved, "perf.no_registers", ATTRIBUTE(attribute)) ||
          has_unknown_bits(it, "perf.bad_registers", attribute, mask & (segments | unused)));
}

static bool check_user_stack(const struct inquiry* it) {
  const uint32_t size = samples(it, PERF_SAMPLE_STACK_USER) ? it->attr.sample_stack_user : 0;
  return CAUSE(it, size >= UINT16_MAX, EINVAL, kObserved, "perf.user_stack_too_large",
               ATTRIBUTE("sample_stack_user"), PAST_LIMIT(size, kLargestUserStack)) ||
         CAUSE(it, size % 8 != 0, EINVAL, kObserved, "perf.user_stack_unaligned",
               ATTRIBUTE("sample_stack_user"), weft_signed("value", size));
}

static bool conflict(const struct inquiry* it, bool has_both, const char* attribute, const char* other) {
  return CAUSE(it, has_both, EINVAL, kObserved, "perf.attributes_conflict", ATTRIBUTE(attribute),
               weft_text("other", other));
}

static bool needs(const struct inquiry* it, bool lacks_other, const char* attribute, const char* other) {
  return CAUSE(it, lacks_other, EINVAL, kObserved, "perf.attribute_needs_another", ATTRIBUTE(attribute),
               weft_text("other", other));
}

bool weft_perf_check_attributes(const struct inquiry* it) {
  const struct perf_event_attr* attr = &it->attr;
  // The kernel holds back the verdict on sample_regs_intr until it has checked the combinations.
  return check_size(it) || check_bits(it) || check_branches(it) ||
         check_registers(it, PERF_SAMPLE_REGS_USER, "sample_regs_user", attr->sample_regs_user) ||
         check_user_stack(it) ||
         conflict(it, samples(it, PERF_SAMPLE_WEIGHT) && samples(it, PERF_SAMPLE_WEIGHT_STRUCT),
                  "PERF_SAMPLE_WEIGHT", "PERF_SAMPLE_WEIGHT_STRUCT") ||
         needs(it, attr->inherit_thread && !attr->inherit, "inherit_thread", "inherit") ||
         conflict(it, attr->remove_on_exec && attr->enable_on_exec, "remove_on_exec", "enable_on_exec") ||
         needs(it, attr->sigtrap && !attr->remove_on_exec, "sigtrap", "remove_on_exec") ||
         check_registers(it, PERF_SAMPLE_REGS_INTR, "sample_regs_intr", attr->sample_regs_intr);
}

// After map_create() and bpf_prog_load() in the kernel's kernel/bpf/syscall.c.
#include <linux/bpf.h>
#include <linux/capability.h>

#include <algorithm>

#include "features/why/rules.h"
#include "features/why/verifier_replay.h"

namespace weft::why {
namespace {

constexpr uint32_t kMostInstructions = 1'000'000;
constexpr uint32_t kMostUnprivilegedInstructions = 4096;
constexpr size_t kKeptLogSize = 1536;

bool may(const Failure& failure, int capability) {
  return failure.has_everywhere(capability) || failure.has_everywhere(CAP_SYS_ADMIN);
}

bool is_one_of(uint32_t type, std::initializer_list<uint32_t> types) {
  return std::ranges::find(types, type) != types.end();
}

Result<void> check_program_rights(const Failure& failure, uint32_t type) {
  if (is_one_of(type, {BPF_PROG_TYPE_SOCKET_FILTER, BPF_PROG_TYPE_CGROUP_SKB})) return {};
  if (!may(failure, CAP_BPF)) return missing_capability(failure, {"CAP_BPF"});
  const bool traces = is_one_of(
      type, {BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_TRACEPOINT, BPF_PROG_TYPE_PERF_EVENT,
             BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, BPF_PROG_TYPE_TRACING,
             BPF_PROG_TYPE_LSM, BPF_PROG_TYPE_STRUCT_OPS, BPF_PROG_TYPE_EXT});
  const bool handles_packets = is_one_of(
      type, {BPF_PROG_TYPE_SCHED_CLS, BPF_PROG_TYPE_SCHED_ACT, BPF_PROG_TYPE_XDP, BPF_PROG_TYPE_LWT_IN,
             BPF_PROG_TYPE_LWT_OUT, BPF_PROG_TYPE_LWT_XMIT, BPF_PROG_TYPE_LWT_SEG6LOCAL, BPF_PROG_TYPE_SK_SKB,
             BPF_PROG_TYPE_SK_MSG, BPF_PROG_TYPE_FLOW_DISSECTOR, BPF_PROG_TYPE_CGROUP_DEVICE,
             BPF_PROG_TYPE_CGROUP_SOCK, BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_PROG_TYPE_CGROUP_SOCKOPT,
             BPF_PROG_TYPE_CGROUP_SYSCTL, BPF_PROG_TYPE_SOCK_OPS, BPF_PROG_TYPE_EXT});
  if (handles_packets && !may(failure, CAP_NET_ADMIN)) return missing_capability(failure, {"CAP_NET_ADMIN"});
  return traces && !may(failure, CAP_PERFMON) ? missing_capability(failure, {"CAP_PERFMON"}) : Result<void>();
}

// The verifier gives its reason last, before its statistics.
Result<void> explain_log(std::string_view log) {
  std::vector<std::string_view> lines = split(log, "\n");
  while (!lines.empty() &&
         (lines.back().starts_with("processed ") || lines.back().starts_with("stack depth ") ||
          lines.back().starts_with("verification time "))) {
    lines.pop_back();
  }
  if (lines.empty()) return {};
  log = log.substr(0, static_cast<size_t>(lines.back().end() - log.begin()));
  if (log.size() > kKeptLogSize) log.remove_prefix(log.find('\n', log.size() - kKeptLogSize) + 1);
  return error("why.verifier", {{"reason", lines.back()}, {"log", log}});
}

Result<void> examine_program(Failure& failure, const bpf_attr& load) {
  const uint32_t limit = may(failure, CAP_BPF) ? kMostInstructions : kMostUnprivilegedInstructions;
  if (failure.is(E2BIG) && (load.insn_cnt == 0 || load.insn_cnt > limit))
    return error("why.instruction_count", {{"value", load.insn_cnt}, {"limit", limit}});
  if (failure.is(EPERM)) WEFT_TRY(check_program_rights(failure, load.prog_type));
  if (load.log_level != 0 && failure.is(ENOSPC))
    return error("why.verifier_log_full", {{"size", load.log_size}});
  if (load.log_level != 0) return explain_log(as_text(failure.part(WEFT_KERNEL_WORDS)));
  const Result<void> replayed = explain_log(replay_verifier(failure, load));
  if (replayed) return {};
  failure.notes.push_back(error("why.verifier_replayed"));
  return inferred(replayed.error());
}

Result<void> examine_map(const Failure& failure, const bpf_attr& map) {
  if (!failure.is(EINVAL)) return {};
  const bool is_array = is_one_of(map.map_type, {BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PERCPU_ARRAY});
  if (!is_array &&
      !is_one_of(map.map_type, {BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_HASH}))
    return {};
  if (map.max_entries == 0)
    return error("why.empty_map", {{"attribute", "max_entries"}, {"value", 0}, {"limit", 1}});
  if (is_array && map.key_size != sizeof(uint32_t))
    return error("why.array_key_size", {{"value", map.key_size}, {"limit", sizeof(uint32_t)}});
  if (map.key_size != 0 && map.value_size != 0) return {};
  return error("why.empty_map",
               {{"attribute", map.key_size == 0 ? "key_size" : "value_size"}, {"value", 0}, {"limit", 1}});
}

}  // namespace

Result<void> examine_bpf(Failure& failure) {
  if (!failure.is_call({__NR_bpf})) return {};
  const int command = failure.call.int_argument(0);
  if (command != BPF_PROG_LOAD && command != BPF_MAP_CREATE) return {};
  const int64_t setting = read_number("/proc/sys/kernel/unprivileged_bpf_disabled").value_or(0);
  if (failure.is(EPERM) && setting != 0 && !may(failure, CAP_BPF))
    return error("why.unprivileged_bpf", {{"setting", setting}, {"uid", failure.scene.credentials.euid}});
  const ByteView given = failure.part(WEFT_STRUCTURE);
  if (given.empty()) return {};
  bpf_attr attribute;
  std::memset(&attribute, 0, sizeof attribute);
  std::memcpy(&attribute, given.data(), std::min(given.size(), sizeof attribute));
  return command == BPF_PROG_LOAD ? examine_program(failure, attribute) : examine_map(failure, attribute);
}

}  // namespace weft::why

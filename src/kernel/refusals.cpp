#include "kernel/refusals.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/descriptor.h"
#include "base/descriptor_limit.h"

namespace weft::kernel {
namespace {

constexpr const char* kKernelTypes = "/sys/kernel/btf/vmlinux";
constexpr size_t kLogTail = 600;
// libbpf tries the kernel's features with these, and takes any failure to mean that one is missing.
constexpr size_t kDescriptorsForTrials = 4;

std::vector<std::string> missing_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  const auto has = [&](unsigned number) { return (sets.at(number / 32).effective >> number % 32 & 1) != 0; };
  std::vector<std::string> missing;
  if (has(CAP_SYS_ADMIN)) return missing;
  if (!has(CAP_BPF)) missing.emplace_back("CAP_BPF");
  if (!has(CAP_PERFMON)) missing.emplace_back("CAP_PERFMON");
  return missing;
}

// The verifier gives its reason last.
std::string_view reason_in(std::string_view log) {
  log = log.substr(0, log.rfind("\nprocessed "));
  log.remove_prefix(log.size() - std::min(log.size(), kLogTail));
  return log.substr(0, log.find_last_not_of('\n') + 1);
}

}  // namespace

Result<void> check_bpf_rights() {
  if (!missing_capabilities().empty()) return explain_bpf_failure("BPF", EPERM, "");
  const int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "weft_test", sizeof(uint32_t), 1, 1, nullptr);
  if (map < 0) return explain_bpf_failure("BPF", -map, "");
  const Descriptor closer(map);
  if (access(kKernelTypes, R_OK) != 0) return error("kernel.no_btf", {{"path", kKernelTypes}});
  return {};
}

Result<void> check_bpf_is_from(BpfRelease release) {
  const bool needs_loops = release == BpfRelease::linux_5_17;
  const bpf_func_id helper = needs_loops ? BPF_FUNC_loop : BPF_FUNC_get_current_task_btf;
  if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, helper, nullptr) != 0) return {};
  return error("kernel.too_old", {{"version", "5.18"}});
}

Error explain_bpf_failure(std::string_view what, int number, std::string_view log) {
  if (number == ENOSYS) return error("kernel.no_bpf");
  if (number == EPERM) {
    const std::vector<std::string> missing = missing_capabilities();
    if (!missing.empty()) return error("kernel.no_capability", {{"missing", missing}});
    return error("kernel.refused", {{"what", what}});
  }
  if (is_descriptor_shortage({number})) return note_descriptor_shortage({number});
  if (const Result<void> spare = check_spare_descriptors(kDescriptorsForTrials); !spare) return spare.error();
  if (number == ENOMEM) return error("kernel.no_memory", {{"what", what}});
  if (const Result<void> recent = check_bpf_is_from(BpfRelease::linux_5_17); !recent) return recent.error();
  return error("kernel.load_failed", {{"what", what}, {"errno", Errno{number}}, {"log", reason_in(log)}});
}

bool means_no_bpf(const Error& failure) {
  return failure.name == "kernel.no_capability" || failure.name == "kernel.no_bpf" ||
         failure.name == "kernel.no_btf" || failure.name == "kernel.refused" ||
         failure.name == "kernel.too_old";
}

}  // namespace weft::kernel

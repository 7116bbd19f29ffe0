#include "kernel/probes/function_batch.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/names.h"
#include "kernel/probes/sites.h"
#include "kernel/refusals.h"

namespace weft::kernel {
namespace {

namespace ebpf = codegen::ebpf;

constexpr const char* kHooks = "/sys/kernel/tracing/available_filter_functions_addrs";
// A hook is a function's first instruction, or follows an endbr64.
constexpr uint64_t kFarthestHook = 4;

// What probes themselves run on, what runs while RCU is not watching, and what returns on another stack.
constexpr std::string_view kUnsafe =
    "*bpf_* *htab_* lookup_*elem_raw *pcpu_freelist_* check_and_free_fields *_nofault* read_hpet "
    "acpi_pm_read* "
    "kvm_clock_get_cycles *ftrace* *fprobe* *kprobe* *rethook* migrate_*able preempt_count_* "
    "*rcu_* *_idle *_idle_* *cpuidle* *_halt *_play_dead __switch_to* *_processor_state";

Error too_many(std::string_view location, size_t count, size_t limit) {
  return error("kernel.too_many_sites", {{"location", location}, {"count", count}, {"limit", limit}});
}

}  // namespace

Result<FunctionBatch> FunctionBatch::open(std::string_view location, size_t site_count) {
  if (site_count > kMostBatchedSites) return too_many(location, site_count, kMostBatchedSites);
  FunctionBatch batch;
  batch.location_ = location;
  std::ifstream list(kHooks);
  for (std::string line; std::getline(list, line);) batch.hooks_.push_back(std::stoull(line, nullptr, 16));
  if (batch.hooks_.empty()) return too_many(location, site_count, kMostSingleSites);
  std::ranges::sort(batch.hooks_);
  return batch;
}

Result<void> FunctionBatch::check(const symbols::KernelSite& site) const {
  const std::string& name = site.code.function;
  const auto hook = std::ranges::lower_bound(hooks_, site.code.address.value);
  if (hook == hooks_.end() || *hook - site.code.address.value > kFarthestHook)
    return error("site.kernel_untraceable", {{"function", name}});
  const auto matches = [&](const auto& word) { return wildcard_matches({word.begin(), word.end()}, name); };
  if (is_inside_spin_lock(site) || std::ranges::any_of(std::views::split(kUnsafe, ' '), matches))
    return error("site.kernel_unsafe_in_batch", {{"function", name}});
  return {};
}

Result<void> FunctionBatch::attach_to_all(Attachment& attachment, const std::vector<bpf_insn>& code,
                                          bool at_return) const {
  std::vector<__u64> numbers(addresses_.size());
  std::iota(numbers.begin(), numbers.end(), 1);
  return link(attachment, code, numbers, at_return);
}

// Equal programs are loaded once. The one that is attached only jumps to the site's own.
Result<void> FunctionBatch::attach_to_each(Attachment& attachment,
                                           std::span<const std::vector<bpf_insn>> codes,
                                           bool at_return) const {
  std::unordered_map<std::string_view, uint32_t> places;
  std::vector<__u64> cookies;
  const int created = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "weft_sites", sizeof(uint32_t), sizeof(int),
                                     static_cast<uint32_t>(codes.size()), nullptr);
  if (created < 0) return explain_bpf_failure("a table of programs", -created, "");
  // The kernel empties the table when its descriptor is closed.
  const int table = attachment.links.emplace_back(created).get();
  for (const std::vector<bpf_insn>& code : codes) {
    const std::string_view bytes(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(bpf_insn));
    const auto [place, is_new] = places.try_emplace(bytes, places.size());
    cookies.push_back(place->second);
    if (!is_new) continue;
    const Descriptor program = WEFT_TRY(load_program(BPF_PROG_TYPE_KPROBE, code, BPF_TRACE_KPROBE_MULTI));
    const int number = program.get();
    if (const int status = bpf_map_update_elem(table, &place->second, &number, BPF_ANY); status < 0)
      return explain_bpf_failure("a table of programs", -status, "");
  }
  ebpf::Assembler jump;
  jump.move(ebpf::r6, ebpf::r1);
  jump.call(BPF_FUNC_get_attach_cookie);
  jump.move(ebpf::r3, ebpf::r0);
  jump.move_map(ebpf::r2, table);
  jump.move(ebpf::r1, ebpf::r6);
  jump.call(BPF_FUNC_tail_call);
  jump.move(ebpf::r0, 0);
  jump.exit();
  return link(attachment, jump.finish(), cookies, at_return);
}

Result<void> FunctionBatch::link(Attachment& attachment, const std::vector<bpf_insn>& code,
                                 std::span<const __u64> cookies, bool at_return) const {
  attachment.programs.push_back(WEFT_TRY(load_program(BPF_PROG_TYPE_KPROBE, code, BPF_TRACE_KPROBE_MULTI)));
  bpf_link_create_opts options;
  std::memset(&options, 0, sizeof options);  // libbpf wants the other members of its union to be zero too
  options.sz = sizeof options;
  options.kprobe_multi.flags = at_return ? BPF_F_KPROBE_MULTI_RETURN : 0;
  options.kprobe_multi.cnt = static_cast<uint32_t>(addresses_.size());
  options.kprobe_multi.addrs = addresses_.data();
  options.kprobe_multi.cookies = cookies.data();
  const int made = bpf_link_create(attachment.programs.back().get(), 0, BPF_TRACE_KPROBE_MULTI, &options);
  if (made == -EOPNOTSUPP) return too_many(location_, addresses_.size(), kMostSingleSites);
  if (made < 0) return explain_bpf_failure(location_, -made, "");
  attachment.links.emplace_back(made);
  return {};
}

}  // namespace weft::kernel

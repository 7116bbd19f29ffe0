#include "features/locks/bpf/kernel_locks.h"

#include <bpf/bpf.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "features/locks/lock_report.h"
#include "features/locks/locks.h"
#include "kernel/event_writer.h"
#include "symbols/kernel/kernel.h"

WEFT_BPF_OBJECT(kernel_locks)

namespace weft::locks {
namespace {

// A variable has no size in the kernel's list. This bounds how far from its start a lock is taken to be in
// it.
constexpr uint64_t kLargestKernelVariable = 1 << 20;

weft_code_range code_between(symbols::Kernel& kernel, const std::string& begin, const std::string& end) {
  const symbols::KernelSymbol* first = kernel.only_symbol(begin);
  const symbols::KernelSymbol* last = kernel.only_symbol(end);
  return first != nullptr && last != nullptr ? weft_code_range{first->address, last->address}
                                             : weft_code_range{};
}

Result<kernel::BpfObject> start_lock_programs(const kernel::ProcessFilter& filter, symbols::Kernel& kernel,
                                              bool with_holds) {
  const weft_lock_settings settings{code_between(kernel, "__sched_text_start", "__sched_text_end"),
                                    code_between(kernel, "__lock_text_start", "__lock_text_end"),
                                    code_between(kernel, "_stext", "_etext")};
  kernel::BpfObject object = WEFT_TRY(kernel::BpfObject::open("locks", kernel_locks_object()));
  WEFT_TRY(filter.share_with(object));
  WEFT_TRY(object.set_constants(bytes_of(settings)));
  for (const std::string& program : object.programs()) {
    if (!with_holds && program.starts_with("holds_")) object.leave_out(program);
  }
  WEFT_TRY(object.load());
  WEFT_TRY(object.attach());
  return object;
}

class KernelLockSource final : public kernel::Source {
 public:
  KernelLockSource(std::unique_ptr<symbols::Kernel> kernel, kernel::BpfObject object, Mapping state,
                   std::optional<Error> without_holds)
      : kernel_(std::move(kernel)),
        object_(std::move(object)),
        state_(std::move(state)),
        without_holds_(std::move(without_holds)) {}

  Result<Progress> poll(kernel::SourceOutput& /*output*/) override { return Progress{UINT64_MAX}; }
  void stop() override { object_.detach(); }
  void set_paused(bool paused) override { std::atomic_ref(state().is_paused).store(paused ? 1 : 0); }

  void reset() override {
    for (const weft_lock_key& key : keys()) bpf_map_delete_elem(rows(), &key);
  }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    LockReport table{.is_in_kernel = true};
    std::map<uint64_t, uint32_t> sites;
    for (const weft_lock_key& key : keys()) {
      weft_lock_counts counts{};
      if (bpf_map_lookup_elem(rows(), &key, &counts) != 0) continue;
      const auto [site, is_new] = sites.try_emplace(key.site, static_cast<uint32_t>(table.sites.size()));
      if (is_new) table.sites.push_back(describe_site(key.site));
      table.rows.push_back(describe_row(key, site->second, counts));
    }
    table.lost = std::atomic_ref(state().lost).load();
    add_tables(totals.tables, table);
    std::vector<Error>& notices = totals.summary.notices;
    if (table.lost != 0) notices.push_back(error("locks.kernel_table_full", {{"count", table.lost}}));
    uint64_t skipped = 0;
    for (const std::string& program : object_.programs()) skipped += object_.recursion_misses(program);
    if (skipped != 0) notices.push_back(error("locks.kernel_skipped", {{"count", skipped}}));
    if (without_holds_) notices.push_back(*without_holds_);
    return {};
  }

 private:
  [[nodiscard]] weft_lock_state& state() const { return state_.as<weft_lock_state>(); }
  [[nodiscard]] int rows() const { return object_.map_descriptor("weft_lock_rows"); }

  [[nodiscard]] std::vector<weft_lock_key> keys() const {
    std::vector<weft_lock_key> found;
    for (weft_lock_key key{};
         bpf_map_get_next_key(rows(), found.empty() ? nullptr : &found.back(), &key) == 0;)
      found.push_back(key);
    return found;
  }

  [[nodiscard]] trace::Symbol describe_site(uint64_t address) const {
    if (address == 0) return {};
    const symbols::KernelSymbol* function = kernel_->function_at(address - 1);
    if (function == nullptr)
      return {.address = RuntimeAddress(address), .functions = {fmt::format("{:#x}", address)}};
    return {.address = RuntimeAddress(address),
            .functions = {std::string(function->name)},
            .module = std::string(function->module),
            .file_address = FileAddress(address - 1),
            .code = {FileAddress(function->address),
                     FileAddress(function->address + kernel_->size_of(*function))}};
  }

  [[nodiscard]] std::string name_of_lock(const weft_lock_key& key) const {
    if (key.is_mmap_lock != 0) return "mmap_lock";
    const std::span<const symbols::KernelSymbol> all = kernel_->symbols();
    const auto next = std::ranges::upper_bound(all, key.lock, {}, &symbols::KernelSymbol::address);
    if (next == all.begin()) return "";
    const symbols::KernelSymbol& variable = *std::prev(next);
    const uint64_t offset = key.lock - variable.address;
    if (variable.is_code || offset >= kLargestKernelVariable) return "";
    if (offset == 0) return std::string(variable.name);
    const bool is_inside = next != all.end() && next->module == variable.module;
    return is_inside ? fmt::format("{}+{:#x}", variable.name, offset) : "";
  }

  [[nodiscard]] LockTotals describe_row(const weft_lock_key& key, uint32_t site,
                                        const weft_lock_counts& counts) const {
    const auto kind = std::ranges::find(kinds_->enumerators, key.kind, &trace::Enumerator::value);
    return {.address = RuntimeAddress(key.lock),
            .name = name_of_lock(key),
            .kind = kind != kinds_->enumerators.end() ? kind->name : fmt::format("{:#x}", key.kind),
            .site = site,
            .has_holds = !without_holds_ && key.kind == WEFT_LOCK_MUTEX,
            .count = counts.count,
            .holds = counts.holds,
            .hold_total_ns = counts.hold_total,
            .hold_max_ns = counts.hold_max,
            .contended = counts.contended,
            .wait_total_ns = counts.wait_total,
            .wait_max_ns = counts.wait_max,
            .blocked_others = counts.blocked_others,
            .blocked_others_ns = counts.blocked_others_total,
            .failed_tries = counts.failed_tries};
  }

  std::unique_ptr<symbols::Kernel> kernel_;
  kernel::BpfObject object_;
  Mapping state_;
  std::optional<Error> without_holds_;
  trace::TypeRef kinds_ = kernel::lock_kind_type();
};

Result<std::unique_ptr<kernel::Source>> make_kernel_lock_source(const kernel::SourceContext& context) {
  const kernel::ProcessFilter* filter = WEFT_TRY(context.filter());
  std::unique_ptr<symbols::Kernel> kernel = WEFT_TRY(symbols::Kernel::open());
  if (!kernel->types_of(symbols::kKernelImage).tracepoint("contention_begin"))
    return error("locks.no_tracepoints");
  if (kernel->hides_addresses()) context.notify(error("kernel.addresses_hidden"));

  Result<kernel::BpfObject> started = start_lock_programs(*filter, *kernel, true);
  std::optional<Error> without_holds;
  if (!started) {
    without_holds = error("locks.no_kernel_holds", {{"cause", started.error().name}});
    started = start_lock_programs(*filter, *kernel, false);
  }
  kernel::BpfObject object = WEFT_TRY(std::move(started));
  Mapping state =
      WEFT_TRY(Mapping::shared(object.map_descriptor("weft_lock_state"), 0, sizeof(weft_lock_state)));
  return std::make_unique<KernelLockSource>(std::move(kernel), std::move(object), std::move(state),
                                            std::move(without_holds));
}

}  // namespace

void add_kernel_locks(recording::Options& options) { options.sources.emplace_back(make_kernel_lock_source); }

}  // namespace weft::locks

#include "kernel/process_views.h"

#include <bpf/bpf.h>

#include "kernel/bpf/events.h"
#include "kernel/refusals.h"
#include "lang/ir.h"
#include "layout/kernel_window.h"

namespace weft::kernel {

static_assert(sizeof(weft_kernel_window_) == WEFT_KERNEL_WINDOW_SIZE_);
static_assert(sizeof(weft_kernel_window_) == layout::kWindowSize);
static_assert(sizeof(weft_kernel_thread_) == layout::kViewBytesPerThread);
static_assert(offsetof(weft_kernel_thread_, counters.off_cpu_ns) ==
              ir::offset_of(ir::KernelCounter::off_cpu));
static_assert(offsetof(weft_kernel_thread_, counters.switches) == ir::offset_of(ir::KernelCounter::switches));
static_assert(offsetof(weft_kernel_thread_, counters.faults) == ir::offset_of(ir::KernelCounter::faults));
static_assert(offsetof(weft_kernel_thread_, counters.syscalls) == ir::offset_of(ir::KernelCounter::syscalls));

std::string_view window_section_name() { return WEFT_KERNEL_SECTION_; }

Result<Descriptor> ProcessViews::create() {
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = BPF_F_MMAPABLE};
  const int number = bpf_map_create(BPF_MAP_TYPE_ARRAY, "weft_view", sizeof(uint32_t),
                                    sizeof(weft_kernel_thread_), WEFT_KERNEL_THREADS, &options);
  if (number < 0) return explain_bpf_failure("weft_view", -number, "");
  Descriptor view(number);
  if (const int status = bpf_map_freeze(number); status < 0)
    return explain_bpf_failure("weft_view", -status, "");
  return view;
}

Result<void> ProcessViews::publish(int32_t pid, uint32_t owner, const Descriptor& view) {
  const int number = view.get();
  const int status = bpf_map_update_elem(directory_, &pid, &number, BPF_ANY);
  if (status < 0) return explain_bpf_failure("weft_views", -status, "");
  owners_[pid] = owner;
  return {};
}

void ProcessViews::withdraw(int32_t pid, uint32_t owner) {
  const auto found = owners_.find(pid);
  if (found == owners_.end() || found->second != owner) return;
  bpf_map_delete_elem(directory_, &pid);
  owners_.erase(found);
}

}  // namespace weft::kernel

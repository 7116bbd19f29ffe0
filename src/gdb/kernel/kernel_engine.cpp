#include "gdb/kernel/kernel_engine.h"

#include <atomic>

#include "kernel/bpf_object.h"

namespace weft::gdb {
namespace {

constexpr uint64_t kKernelRingSize = 16 << 20;
// Enough to read a whole ring, and no more: the kernel may write as fast as weft reads.
constexpr int kMostRingBatches = 20;

}  // namespace

KernelEngine::KernelEngine(std::unique_ptr<symbols::Kernel> kernel, kernel::ProbeMaps maps)
    : kernel_(std::move(kernel)), maps_(std::move(maps)) {
  std::atomic_ref(maps_.control().is_active) = 1;
}

Result<symbols::KernelSite> KernelEngine::site_at(RuntimeAddress address) {
  // It may be in a module that was loaded since.
  if (kernel_->function_at(address.value) == nullptr) kernel_ = WEFT_TRY(symbols::Kernel::open());
  const symbols::KernelSymbol* function = kernel_->function_at(address.value);
  if (function == nullptr) return error("gdb.not_kernel_code", {{"address", Hex{address.value}}});
  return symbols::KernelSite{
      .code = {symbols::CodeSite::Kind::instruction, FileAddress(address.value), std::string(function->name)},
      .module = std::string(function->module),
      .offset = address.value - function->address};
}

Result<kernel::Attachment> KernelEngine::attach(const TraceSite& site) {
  const symbols::KernelSite place = WEFT_TRY(site_at(site.address));
  const lang::CompiledSite compiled{*site.program};
  WEFT_TRY(maps_.provide_for(compiled.program, kKernelRingSize));
  const uint32_t frame_size = WEFT_TRY(codegen::ebpf::frame_size(compiled.program));
  const Descriptor frames = WEFT_TRY(kernel::ProbeMaps::create_frames(frame_size, 1));
  codegen::ebpf::ProgramSetup environment = maps_.environment();
  environment.frames = frames.get();
  Result<kernel::Attachment> attached = kernel::attach(
      *kernel_, {.site = place, .compiled = compiled, .needs_kprobe = true, .environment = environment});
  if (attached) return attached;
  Error failure = attached.error();
  failure.fields.emplace_back("location", place.code.function);
  return failure;
}

// Of several kprobes at one address, the last runs first.
Result<void> KernelEngine::install(std::span<const TraceSite> sites) {
  std::vector<kernel::Attachment> added;
  for (size_t index = sites.size(); index-- > 0;) added.push_back(WEFT_TRY(attach(sites[index])));
  std::ranges::move(added, std::back_inserter(attachments_));
  has_run_going_ = true;
  return {};
}

Result<void> KernelEngine::remove_all() {
  for (kernel::Attachment& attachment : attachments_) attachment.links.clear();
  skipped_in_earlier_runs_ = skipped_hits();
  attachments_.clear();
  has_run_going_ = false;
  return {};
}

uint64_t KernelEngine::variable(uint32_t index) const {
  return std::atomic_ref(maps_.control().variables[index]);
}

void KernelEngine::set_variable(uint32_t index, uint64_t value) {
  std::atomic_ref(maps_.control().variables[index]) = value;
}

// The first batch may only finish what an earlier call began.
void KernelEngine::drain(const RecordVisitor& visit) {
  const auto pass_on = [&](codegen::ebpf::EventPrefix thread, Bytes& record) { visit(thread.tid, record); };
  for (int batch = 0; batch < kMostRingBatches; batch++)
    if (!maps_.read_events(pass_on).more_to_read && batch > 0) return;
}

uint64_t KernelEngine::skipped_hits() const {
  uint64_t count = skipped_in_earlier_runs_;
  for (const kernel::Attachment& attachment : attachments_)
    count += kernel::recursion_misses(attachment.programs.front().get());
  return count;
}

TraceLosses KernelEngine::losses() {
  TraceLosses losses{.frames = skipped_hits()};
  for (const codegen::ebpf::MapCounters& counters : maps_.control().probes) {
    losses.frames += counters.lost_ring_full;
    losses.faults += counters.faults;
  }
  return losses;
}

}  // namespace weft::gdb

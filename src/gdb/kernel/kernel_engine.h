// Runs tracepoints in the kernel, as eBPF at kprobes.
#pragma once

#include "gdb/trace_engine.h"
#include "kernel/probes/attachment.h"
#include "kernel/probes/maps.h"

namespace weft::gdb {

class KernelEngine final : public TraceEngine {
 public:
  KernelEngine(std::unique_ptr<symbols::Kernel> kernel, kernel::ProbeMaps maps);

  [[nodiscard]] bool is_kernel() const override { return true; }
  [[nodiscard]] bool has_run_going() const { return has_run_going_; }

  Result<void> install(std::span<const TraceSite> sites) override;
  Result<void> remove_all() override;
  [[nodiscard]] uint64_t variable(uint32_t index) const override;
  void set_variable(uint32_t index, uint64_t value) override;
  void drain(const RecordVisitor& visit) override;
  [[nodiscard]] TraceLosses losses() override;

 private:
  Result<symbols::KernelSite> site_at(RuntimeAddress address);
  Result<kernel::Attachment> attach(const TraceSite& site);
  [[nodiscard]] uint64_t skipped_hits() const;

  std::unique_ptr<symbols::Kernel> kernel_;
  kernel::ProbeMaps maps_;
  std::vector<kernel::Attachment> attachments_;
  uint64_t skipped_in_earlier_runs_ = 0;
  bool has_run_going_ = false;
};

}  // namespace weft::gdb

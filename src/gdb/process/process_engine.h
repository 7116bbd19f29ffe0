// Runs tracepoints in a process. Between runs, nothing of weft's is mapped in it.
#pragma once

#include "gdb/process/interpreted_sites.h"
#include "gdb/process/thread_rings.h"
#include "gdb/process/traced_code.h"

namespace weft::gdb {

enum class TracepointMode : uint8_t { jump, any, trap, interpreted };

class ProcessEngine final : public TraceEngine {
 public:
  // `take_reports` has all that the keeper has said so far dealt with, some of it by take().
  ProcessEngine(const KeeperClient& keeper, TracepointMode mode, Notify notify,
                std::function<void()> take_reports)
      : keeper_(keeper), mode_(mode), notify_(std::move(notify)), take_reports_(std::move(take_reports)) {}

  [[nodiscard]] bool is_kernel() const override { return false; }
  Result<void> install(std::span<const TraceSite> sites) override;
  Result<void> remove_all() override;
  [[nodiscard]] uint64_t variable(uint32_t index) const override;
  void set_variable(uint32_t index, uint64_t value) override;
  void drain(const RecordVisitor& visit) override;
  [[nodiscard]] bool is_drained_last(int32_t tid) const override { return rings_ && rings_->is_last(tid); }
  [[nodiscard]] TraceLosses losses() override;

  // For the reports about threads.
  void take(const process::Report& report);
  void on_target_gone() { is_installed_ = false; }
  [[nodiscard]] std::optional<Error> reason_for_stop_at(RuntimeAddress site) const;

 private:
  Result<void> begin_run();
  Result<void> add(std::span<const TraceSite> sites);
  void on_held(const process::Held& held);

  const KeeperClient& keeper_;
  TracepointMode mode_;
  Notify notify_;
  std::function<void()> take_reports_;
  stacks::ImageFinder finder_;

  // Of the latest run.
  std::optional<ThreadRings> rings_;
  std::optional<TracedCode> code_;
  InterpretedSites interpreted_;
  bool is_installed_ = false;
};

}  // namespace weft::gdb

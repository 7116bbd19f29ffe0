// The front end's hold on a recording's kernel sources, and on the processes that they watch.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "recording/options.h"

namespace weft::recording {

class KernelSide {
 public:
  explicit KernelSide(const Options& options) : options_(options) {}

  // Makes the sources. A launched command is watched from its exec on.
  Result<void> prepare(std::vector<int32_t> pids, lang::Compiler& compiler,
                       std::optional<layout::SlotGeometry> slots);
  // From now on a running target is watched.
  void start();
  // Gives what the collector's thread must do, if that process is not watched yet.
  std::function<void()> add_process(int32_t pid);
  [[nodiscard]] std::vector<kernel::Source*> sources() const;
  // Makes one more while the recording runs. `pids` are the processes that are known to be traced. The source
  // is the recording's once keep() has been called.
  Result<std::unique_ptr<kernel::Source>> make_late(const kernel::SourceMaker& make,
                                                    std::span<const int32_t> pids);
  kernel::Source* keep(std::unique_ptr<kernel::Source> source);
  [[nodiscard]] const kernel::SourceContext& context() const { return *context_; }
  kernel::ProcessViews& views() { return views_; }
  // These three are also for the collector's thread.
  std::vector<Error> take_refusals();  // of processes
  [[nodiscard]] uint64_t children_left_out() const { return has_filter_ ? filter_->children_left_out() : 0; }
  [[nodiscard]] std::string last_name_of(int32_t tid) const {
    return has_filter_ ? filter_->last_name_of(tid) : "";
  }

  bool has_refused(int32_t pid);
  // For a recording without the keeper: whether a watched process still runs.
  bool has_live_target();
  // Readable when that should be asked again.
  [[nodiscard]] int descriptor() const { return awaited_.get(); }
  // When to ask again in any case, on the monotonic clock.
  [[nodiscard]] std::optional<uint64_t> deadline() const;

 private:
  Result<kernel::ProcessFilter*> filter();
  bool await_another();
  std::vector<int32_t> live_pids();
  Result<void> leave_out(int32_t pid, Error cause);
  [[nodiscard]] bool a_source_follows() const;

  const Options& options_;
  std::set<int32_t> pids_;  // without those that were only inherited
  std::mutex refusals_mutex_;
  std::set<int32_t> refused_;
  std::vector<Error> refusals_;
  std::atomic<bool> has_started_ = false;
  Descriptor awaited_;                              // a pidfd
  std::atomic<uint32_t> next_schema_id_ = 1 << 24;  // above those of probes
  std::optional<kernel::SourceContext> context_;
  kernel::ProcessViews views_;
  std::unique_ptr<kernel::ProcessFilter> filter_;
  std::atomic<bool> has_filter_ = false;
  std::vector<std::unique_ptr<kernel::Source>> sources_;
};

}  // namespace weft::recording

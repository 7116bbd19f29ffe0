#include "features/profile/sample_source.h"

#include <unistd.h>

#include <set>

#include "features/profile/kernel_names.h"
#include "features/profile/processes.h"
#include "kernel/perf/open.h"
#include "trace/sample.h"

namespace weft::profiling {
namespace {

constexpr uint64_t kLongestPollNs = 20'000'000;

class SampleSource final : public kernel::Source {
 public:
  SampleSource(std::unique_ptr<Sampler> capture, SampleSettings settings,
               const kernel::SourceContext& context)
      : capture_(std::move(capture)),
        settings_(std::move(settings)),
        totals_(settings_.totals),
        schema_(trace::sample_schema(context.fresh_schema_id(), totals_.event, settings_.is_duration)),
        follows_(context.follow || context.all_processes),
        selection_(context.selection) {
    for (const int32_t pid : context.pids) processes_.at(pid);
    if (totals_.event == kWallEvent) {
      schema_.fields.push_back(
          {.name = "looks",
           .type = trace::integer_type(sizeof(uint32_t), false),
           .slot = {.offset = offsetof(trace::SampleRecord, padding), .size = sizeof(uint32_t)}});
    }
  }

  Result<void> add_process(int32_t pid) override {
    if (WEFT_TRY(capture_->add_process(pid)) || strangers_.erase(pid) != 0) processes_.read_anew(pid);
    return {};
  }

  Result<Progress> poll(kernel::SourceOutput& output) override {
    if (!std::exchange(has_defined_, true)) {
      output.define(schema_);
      if (settings_.duration_ns) end_ns_ = monotonic_ns() + *settings_.duration_ns;
    }
    if (next_ == observations_.size()) {
      observations_.clear();
      next_ = 0;
      progress_ = capture_->read(observations_);
    }
    for (const uint64_t start = monotonic_ns(); next_ < observations_.size(); next_++) {
      if (monotonic_ns() - start > kLongestPollNs) return Progress{observations_[next_].time_ns, true};
      take(observations_[next_], output);
    }
    return progress_;
  }

  // During a pause, code comes and goes unseen.
  void set_paused(bool paused) override {
    capture_->set_paused(paused);
    if (!paused) processes_.mark_all_stale();
  }

  void stop() override { capture_->stop(); }
  [[nodiscard]] bool is_following() const override { return follows_ && capture_->has_live_thread(); }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    totals_.taken = totals.events_of(schema_.id) + further_looks_;
    totals_.lost = capture_->lost();
    totals_.unsampled_ns = has_had_strangers_ ? std::nullopt : capture_->unsampled_ns();
    add_table(totals.tables, sampling_table(totals_));
    std::vector<Error>& notices = totals.summary.notices;
    notices.insert(notices.end(), settings_.notices.begin(), settings_.notices.end());
    capture_->add_notices(notices);
    if (children_left_out_ != 0)
      notices.push_back(error("profile.children_left_out", {{"children", children_left_out_}}));
    return {};
  }

 private:
  // A child keeps the event when it executes a program that is not wanted, and passes it on. On an old kernel
  // it gets the event even if no child is wanted.
  bool is_of_stranger(const Observation& observation) {
    const int32_t pid = observation.pid;
    const auto* fork = std::get_if<Forked>(&observation.what);
    const auto* rename = std::get_if<Renamed>(&observation.what);
    if (fork != nullptr && fork->parent_pid != pid) {
      strangers_.erase(pid);
      const bool has_wanted_parent = !strangers_.contains(fork->parent_pid);
      if (has_wanted_parent && follows_) return false;
      strangers_.insert(pid);
      children_left_out_ += has_wanted_parent ? 1 : 0;
      has_had_strangers_ |= !kernel::can_leave_out_children();
    } else if (rename != nullptr && rename->by_exec && selection_.is_only_by_name()) {
      if (selection_.has_short_name(rename->name) || selection_.matches(pid)) {
        strangers_.erase(pid);
      } else if (strangers_.insert(pid).second) {
        children_left_out_++;
        has_had_strangers_ = true;
      }
    }
    return strangers_.contains(pid);
  }

  void take(const Observation& observation, kernel::SourceOutput& output) {
    // Sampling may outlast --duration while debug information is being read.
    if (observation.pid == own_pid_ || observation.time_ns > end_ns_ || settings_.limit == 0) return;
    if (is_of_stranger(observation)) return;
    totals_.threads_ended += std::holds_alternative<Exited>(observation.what) ? 1U : 0U;
    if (const auto* sample = std::get_if<RawSample>(&observation.what)) {
      add_sample(observation, *sample, output);
    } else {
      processes_.apply(observation);
    }
  }

  // Returns whether the innermost has a name.
  bool add_kernel_frames(const RawSample& sample, kernel::SourceOutput& output) {
    bool has_name = false;
    for (const uint64_t address : sample.kernel_stack) {
      if (frames_.size() == trace::kMostSampleFrames) break;
      frames_.push_back(frames_.empty() ? address : address - 1);
      has_name |= kernel_names_.name(frames_.back(), output) && frames_.size() == 1;
    }
    return has_name;
  }

  void add_unwound(const Observation& origin, const RawSample& sample, SampledCode& code,
                   kernel::SourceOutput& output) {
    const std::vector<uint64_t>& addresses = sample.unwound->frames;
    if (!sample.cause.empty() || addresses.empty())
      frames_.push_back(
          code.address_of_cause(sample.cause.empty() ? std::string(kUnreadCause) : sample.cause, output));
    bool has_name = true;
    for (const uint64_t address : addresses) {
      has_name &= code.look_up(RuntimeAddress(address), origin.pid, output).has_name || !frames_.empty();
      frames_.push_back(address);
    }
    const StackEnd end = !sample.unwound->is_cut                          ? StackEnd::outermost
                         : frames_.size() >= trace::kMostSampleFrames - 1 ? StackEnd::too_deep
                                                                          : StackEnd::no_rule;
    further_looks_ += std::max(sample.looks, 1U) - 1;
    add_record(origin, sample, code, has_name, end, output);
  }

  void add_sample(const Observation& origin, const RawSample& sample, kernel::SourceOutput& output) {
    SampledProcess& process = processes_.at(origin.pid);
    frames_.clear();
    if (sample.unwound) return add_unwound(origin, sample, *process.code, output);
    bool has_name = add_kernel_frames(sample, output);
    if (frames_.empty() || (sample.user && process.code->contains(sample.user->rip)))
      process.is_in_exec = false;
    StackEnd end = StackEnd::outermost;
    // A process has no stack of its own while it is being made or torn down.
    const bool has_user_stack =
        sample.user && !process.is_in_exec &&
        (frames_.empty() || !sample.user_stack.empty() || process.code->contains(sample.user->rip));
    if (has_user_stack) end = process.code->unwind(sample, origin.pid, output, frames_);
    if (has_user_stack && sample.kernel_stack.empty())
      has_name = process.code->look_up(RuntimeAddress(sample.user->rip), origin.pid, output).has_name;
    add_record(origin, sample, *process.code, has_name, end, output);
  }

  void add_record(const Observation& origin, const RawSample& sample, const SampledCode& code, bool has_name,
                  StackEnd end, kernel::SourceOutput& output) {
    settings_.limit--;
    totals_.unresolved += has_name ? 0 : 1;
    totals_.cut_too_deep += end == StackEnd::too_deep ? 1 : 0;
    totals_.cut_no_rule += end == StackEnd::no_rule ? 1 : 0;
    output.add_in_space(origin.pid, origin.tid, code.id(), record_of(origin, sample, end));
  }

  ByteView record_of(const Observation& origin, const RawSample& sample, StackEnd end) {
    const auto stack_size = static_cast<uint16_t>(frames_.size() * sizeof(uint64_t));
    trace::SampleRecord record{
        .header = {origin.time_ns, schema_.id, static_cast<uint16_t>(sizeof record + stack_size)},
        .stack_status =
            end == StackEnd::outermost ? trace::ValueStatus::present : trace::ValueStatus::truncated,
        .weight = sample.weight,
        .stack = {sizeof record, stack_size},
        .padding = sample.unwound ? std::max(sample.looks, 1U) : 0};
    processes_.thread_name(origin.pid, origin.tid).copy(record.thread_name, sizeof record.thread_name - 1);
    record_.clear();
    append(record_, bytes_of(record));
    append(record_, {reinterpret_cast<const uint8_t*>(frames_.data()), stack_size});
    return record_;
  }

  std::unique_ptr<Sampler> capture_;
  SampleSettings settings_;
  SamplingTotals totals_;
  trace::Schema schema_;
  bool follows_;
  process::Selection selection_;
  std::set<int32_t> strangers_;
  bool has_had_strangers_ = false;
  bool has_defined_ = false;
  int32_t own_pid_ = getpid();
  uint64_t end_ns_ = UINT64_MAX;
  std::vector<Observation> observations_;
  size_t next_ = 0;
  Progress progress_;  // once all of those are taken
  uint64_t children_left_out_ = 0;
  uint64_t further_looks_ = 0;  // a record of a long wait stands for several samples
  SampledProcesses processes_;
  KernelNames kernel_names_;
  std::vector<uint64_t> frames_;
  Bytes record_;
};

}  // namespace

std::unique_ptr<kernel::Source> make_sample_source(std::unique_ptr<Sampler> capture, SampleSettings settings,
                                                   const kernel::SourceContext& context) {
  return std::make_unique<SampleSource>(std::move(capture), std::move(settings), context);
}

}  // namespace weft::profiling

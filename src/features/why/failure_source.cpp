#include "features/why/failure_source.h"

#include <fmt/format.h>

#include <numeric>

#include "features/why/captures.h"
#include "features/why/plans.h"
#include "kernel/children.h"
#include "syscalls/failure_record.h"

namespace weft::why {
namespace {

using capture::Capture;

constexpr std::array<std::string_view, WEFT_ROUTINES> kRoutineNames = {"",
                                                                       "would block",
                                                                       "interrupted",
                                                                       "wait ended",
                                                                       "feature test",
                                                                       "library search",
                                                                       "locale search",
                                                                       "command search"};

class FailureSource final : public kernel::Source {
 public:
  FailureSource(std::unique_ptr<Capture> capture, uint32_t schema_id) : capture_(std::move(capture)) {
    schema_.id = schema_id;
  }

  Result<Progress> poll(kernel::SourceOutput& output) override {
    if (!std::exchange(has_defined_, true)) output.define(schema_);
    return capture_->read([&](const weft_call_head& head, ByteView finding) { take(head, finding, output); });
  }

  Result<void> add_process(int32_t pid) override { return capture_->add_process(pid); }
  void stop() override { capture_->stop(); }
  void set_paused(bool paused) override { is_paused_ = paused; }
  void reset() override { folded_ = {}; }
  [[nodiscard]] bool is_following() const override { return capture_->is_following(); }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    trace::KernelTotals own{.category = "failures", .events = totals.events_of(schema_.id)};
    capture_->add_losses(own);
    totals.summary.kernel.push_back(own);
    kernel::note_children_left_out(totals.summary.notices, capture_->children_left_out());
    std::vector<std::string> kinds;
    for (size_t kind = 0; kind < folded_.size(); kind++) {
      if (folded_[kind] != 0) kinds.push_back(fmt::format("{} {}", folded_[kind], kRoutineNames[kind]));
    }
    const uint64_t count = std::accumulate(folded_.begin(), folded_.end(), uint64_t{0});
    if (count != 0)
      totals.summary.notices.push_back(error("why.folded", {{"count", count}, {"kinds", kinds}}));
    return {};
  }

 private:
  void take(const weft_call_head& head, ByteView finding, kernel::SourceOutput& output) {
    if (finding.size() == sizeof(why::Folded)) {
      const why::Folded folded = *read_at<why::Folded>(finding, 0);
      folded_.at(folded.routine) += is_paused_ ? 0 : folded.count;
      return;
    }
    Bytes record(finding.begin(), finding.end());
    const RecordHeader header{head.time_ns, schema_.id, static_cast<uint16_t>(record.size())};
    std::memcpy(record.data(), &header, sizeof header);
    output.add(head.pid, head.tid, record);
  }

  std::unique_ptr<Capture> capture_;
  trace::Schema schema_ = syscalls::failure_schema();
  bool has_defined_ = false;
  bool is_paused_ = false;
  std::array<uint64_t, WEFT_ROUTINES> folded_{};
};

}  // namespace

Result<kernel::SourceMaker> failure_source(const WhyOptions& options) {
  if (options.wait_when_full && !options.use_ptrace) return error("syscalls.cannot_wait");
  const capture::Selection selection = WEFT_TRY(capture::Selection::parse(options.filters));
  return [options,
          selection](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
    const std::shared_ptr<const weft_failure_plans> plans = why::plan_failures(options.shows_routine);
    std::unique_ptr<Capture> capture = WEFT_TRY(capture::choose_capture(
        context, options.use_ptrace, [&] { return why::find_failures_with_bpf(plans, selection, context); },
        [&] { return why::find_failures_with_ptrace(plans, selection, context, options.wait_when_full); }));
    return std::make_unique<FailureSource>(std::move(capture), context.fresh_schema_id());
  };
}

}  // namespace weft::why

#include <atomic>

#include "features/why/captures.h"
#include "features/why/examiner.h"
#include "kernel/bpf_ring.h"

WEFT_BPF_OBJECT(failures)

namespace weft::why {
namespace {

class BpfFailures final : public capture::Capture {
 public:
  BpfFailures(std::shared_ptr<const weft_failure_plans> plans, const capture::Selection& selection,
              kernel::BpfObject object, kernel::BpfRing ring, Mapping state)
      : plans_(std::move(plans)),
        object_(std::move(object)),
        ring_(std::move(ring)),
        state_(std::move(state)),
        examiner_(*plans_, selection, &this->state()) {}

  Result<void> add_process(int32_t pid) override {
    examiner_.views().hold_namespace(pid, namespace_of(pid, "mnt"));
    return {};
  }

  kernel::Source::Progress read(const Visitor& visit) override {
    const kernel::Source::Progress progress = ring_.read([&](ByteView report) { take(report, visit); });
    examiner_.views().release_namespaces(progress.complete_until_ns);
    for (uint64_t routine = 0; routine < WEFT_ROUTINES; routine++) {
      const uint64_t count = std::atomic_ref(state().routine[routine]).load();
      if (count != given_[routine]) visit({}, bytes_of(Folded{routine, count - given_[routine]}));
      given_[routine] = count;
    }
    return {progress.complete_until_ns, progress.more_to_read || progress.complete_until_ns < stop_ns_};
  }

  void stop() override {
    object_.detach();
    stop_ns_ = monotonic_ns();
  }

  void add_losses(trace::KernelTotals& totals) const override {
    totals.lost_ring_full = state().lost;
    totals.lost_nested = object_.recursion_misses("weft_on_return");
  }

 private:
  [[nodiscard]] weft_failure_state& state() const { return state_.as<weft_failure_state>(); }

  void take(ByteView report, const Visitor& visit) {
    const std::optional<weft_report_head> head = read_at<weft_report_head>(report, 0);
    if (!head) return;
    if (head->error == 0)
      return examiner_.views().hold_namespace(head->call.tid, head->scene.mount_namespace);
    const Bytes finding = examiner_.examine(*head, report.subspan(sizeof *head));
    if (!finding.empty()) visit(head->call, finding);
  }

  std::shared_ptr<const weft_failure_plans> plans_;
  kernel::BpfObject object_;
  kernel::BpfRing ring_;
  Mapping state_;
  Examiner examiner_;
  std::array<uint64_t, WEFT_ROUTINES> given_{};
  uint64_t stop_ns_ = 0;
};

}  // namespace

Result<std::unique_ptr<capture::Capture>> find_failures_with_bpf(
    std::shared_ptr<const weft_failure_plans> plans, const capture::Selection& selection,
    const kernel::SourceContext& context) {
  kernel::ProcessFilter& filter = *WEFT_TRY(context.filter());
  const uint32_t ring_size =
      kernel::BpfRing::size_for(context.buffer_size.value_or(capture::kDefaultCaptureBuffer));
  kernel::BpfObject object = WEFT_TRY(kernel::BpfObject::open("failures", failures_object()));
  WEFT_TRY(object.set_constants(bytes_of(*plans)));
  WEFT_TRY(object.set_map_entries("weft_ring", ring_size));
  WEFT_TRY(filter.share_with(object));
  WEFT_TRY(object.load());
  WEFT_TRY(object.attach());
  kernel::BpfRing ring = WEFT_TRY(kernel::BpfRing::open(object.map_descriptor("weft_ring"), ring_size));
  Mapping state = WEFT_TRY(
      Mapping::shared(object.map_descriptor(".bss"), 0, round_up(sizeof(weft_failure_state), kPageSize)));
  auto capture = std::make_unique<BpfFailures>(std::move(plans), selection, std::move(object),
                                               std::move(ring), std::move(state));
  for (const int32_t pid : context.pids) WEFT_TRY(capture->add_process(pid));
  return capture;
}

}  // namespace weft::why

#include <bpf/bpf.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "capture/capture.h"
#include "kernel/bpf_ring.h"

WEFT_BPF_OBJECT(syscalls)

namespace weft::capture {
namespace {

class BpfCapture final : public Capture {
 public:
  BpfCapture(kernel::BpfObject object, kernel::BpfRing ring, Mapping counters)
      : object_(std::move(object)), ring_(std::move(ring)), counters_(std::move(counters)) {}

  // Not for all processes, most of which do nothing but wait.
  void report_open_calls() { next_search_ns_ = monotonic_ns() + kLongCallNs; }

  kernel::Source::Progress read(const Visitor& visit) override {
    const uint64_t now = monotonic_ns();
    const kernel::Source::Progress progress = ring_.read([&](ByteView record) {
      if (const auto head = read_at<weft_call_head>(record, 0)) visit(*head, record.subspan(sizeof *head));
    });
    if (progress.more_to_read) return progress;
    if (stop_ns_ != 0) {
      if (progress.complete_until_ns < stop_ns_) return {progress.complete_until_ns, true};
      if (!std::exchange(has_ended_, true) && next_search_ns_ != UINT64_MAX) give_unfinished_calls(visit);
    } else if (now >= next_search_ns_) {
      give_long_calls(now, visit);
      next_search_ns_ = now + kLongCallNs / 2;
    }
    return progress;
  }

  void stop() override {
    std::atomic_ref(counters().is_stopped).store(1);
    stop_ns_ = monotonic_ns();
    object_.detach();
  }

  void add_losses(trace::KernelTotals& totals) const override {
    totals.lost_ring_full = counters().lost_ring_full;
    totals.lost_table_full = counters().lost_table_full;
    totals.lost_nested = object_.recursion_misses("weft_on_enter") + object_.recursion_misses("weft_on_exit");
  }

 private:
  [[nodiscard]] weft_capture_counters& counters() const { return counters_.as<weft_capture_counters>(); }

  static void give(weft_call& call, uint8_t kind, uint64_t time_ns, const Visitor& visit) {
    call.head.kind = kind;
    call.head.time_ns = std::max<uint64_t>(time_ns, call.head.entry_ns);
    visit(call.head, call.data);
  }

  void for_each_open_call(const std::function<void(weft_call&)>& visit) const {
    const int map = object_.map_descriptor("weft_calls");
    // The walk starts again if its key goes away, so a thread can turn up twice.
    std::vector<uint32_t> threads;
    for (uint32_t tid = 0; threads.size() < kMostSteps && bpf_map_get_next_key(map, &tid, &tid) == 0;) {
      threads.push_back(tid);
    }
    std::ranges::sort(threads);
    threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
    weft_call call;
    weft_call again;
    for (const uint32_t tid : threads) {
      if (bpf_map_lookup_elem(map, &tid, &call) != 0 || call.head.kind != WEFT_CALL_UNFINISHED) continue;
      // The thread may have gone on while its call was being read.
      if (bpf_map_lookup_elem(map, &tid, &again) == 0 && again.head.entry_ns == call.head.entry_ns)
        visit(call);
    }
  }

  void give_long_calls(uint64_t now, const Visitor& visit) {
    std::unordered_map<int32_t, uint64_t> long_calls;
    for_each_open_call([&](weft_call& call) {
      if (call.head.entry_ns + kLongCallNs > now) return;
      long_calls[call.head.tid] = call.head.entry_ns;
      if (reported_entries_[call.head.tid] != call.head.entry_ns) give(call, WEFT_CALL_WAITING, now, visit);
    });
    reported_entries_ = std::move(long_calls);
  }

  void give_unfinished_calls(const Visitor& visit) {
    for_each_open_call([&](weft_call& call) { give(call, WEFT_CALL_UNFINISHED, stop_ns_, visit); });
  }

  static constexpr size_t kMostSteps = 1 << 18;

  kernel::BpfObject object_;
  kernel::BpfRing ring_;
  Mapping counters_;
  std::unordered_map<int32_t, uint64_t> reported_entries_;
  uint64_t next_search_ns_ = UINT64_MAX;
  uint64_t stop_ns_ = 0;
  bool has_ended_ = false;
};

}  // namespace

Result<std::unique_ptr<Capture>> capture_with_bpf(const weft_capture_plan& plan,
                                                  const kernel::SourceContext& context) {
  kernel::ProcessFilter& filter = *WEFT_TRY(context.filter());
  const uint32_t ring_size = kernel::BpfRing::size_for(context.buffer_size.value_or(kDefaultCaptureBuffer));
  kernel::BpfObject object = WEFT_TRY(kernel::BpfObject::open("syscalls", syscalls_object()));
  WEFT_TRY(object.set_constants(bytes_of(plan)));
  WEFT_TRY(object.set_map_entries("weft_ring", ring_size));
  WEFT_TRY(filter.share_with(object));
  WEFT_TRY(object.load());
  WEFT_TRY(object.attach());
  kernel::BpfRing ring = WEFT_TRY(kernel::BpfRing::open(object.map_descriptor("weft_ring"), ring_size));
  Mapping counters = WEFT_TRY(Mapping::shared(object.map_descriptor(".bss"), 0, kPageSize));
  auto capture = std::make_unique<BpfCapture>(std::move(object), std::move(ring), std::move(counters));
  // Already now: no change to a descriptor may fall between its look-up and the start.
  if (context.all_processes) filter.watch_all_but_weft();
  for (const int32_t pid : context.is_launched ? std::vector<int32_t>() : context.pids) filter.watch(pid);
  if (!context.all_processes) capture->report_open_calls();
  return capture;
}

}  // namespace weft::capture

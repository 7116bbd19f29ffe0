#include "kernel/perf/perf_source.h"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

#include "error/catalogue.h"
#include "kernel/children.h"
#include "kernel/event_source.h"
#include "kernel/event_writer.h"
#include "kernel/perf/open.h"
#include "kernel/perf/rings.h"

namespace weft::kernel {
namespace {

// A user may lock 516K for each CPU, and there are two buffers on each.
constexpr size_t kDefaultBufferSize = 256 << 10;

// What PERF_SAMPLE_TID, _TIME and _CPU append to a switch.
struct SwitchRecord {
  int32_t pid;
  int32_t tid;
  uint64_t time_ns;
  uint32_t cpu;
};

struct FaultRecord {
  int32_t pid;
  int32_t tid;
  uint64_t time_ns;
  uint64_t address;
};

struct ForkRecord {
  int32_t pid;
  int32_t parent_pid;
};

perf_event_attr attributes_for(weft_category category) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .size = sizeof attributes};
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  if (category == WEFT_SCHED) {
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.sample_type |= PERF_SAMPLE_CPU;
    attributes.context_switch = attributes.sample_id_all = 1;
  } else {
    attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
    attributes.sample_type |= PERF_SAMPLE_ADDR;
    attributes.sample_period = 1;
  }
  attributes.exclude_kernel = attributes.exclude_hv = attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

struct CategoryRings {
  weft_category category = WEFT_SCHED;
  PerfRings rings;
  uint64_t children = 0;
  bool is_enabled = true;

  void take(const perf_event_header& header, ByteView record, std::vector<weft_cell>& cells) {
    ByteReader reader(record.subspan(sizeof header));
    if (header.type == PERF_RECORD_FORK) {
      const auto fork = reader.read<ForkRecord>();
      children += fork.pid != fork.parent_pid && rings.is_wanted(fork.parent_pid) ? 1U : 0U;
    }
    if (header.type == PERF_RECORD_SAMPLE) {
      const auto fault = reader.read<FaultRecord>();
      if (!rings.is_wanted(fault.pid)) return;
      cells.push_back({0, WEFT_KERNEL_PAGE_FAULT, fault.pid, fault.tid, fault.time_ns});
      cells.back().values.fault = {.address = fault.address};
    }
    if (header.type != PERF_RECORD_SWITCH) return;
    const auto change = reader.read<SwitchRecord>();
    if (!rings.is_wanted(change.pid)) return;
    const bool is_out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    const bool is_preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
    cells.push_back(
        {0, is_out ? WEFT_KERNEL_SWITCH_OUT : WEFT_KERNEL_SWITCH_IN, change.pid, change.tid, change.time_ns});
    cells.back().values.change = {
        .cpu = change.cpu, .reason = static_cast<uint8_t>(is_preempted ? WEFT_PREEMPTED : WEFT_BLOCKED)};
  }
};

class PerfSource final : public CategorySource {
 public:
  PerfSource(const SourceContext& context, Categories categories)
      : categories_(categories),
        follows_(context.follow),
        is_only_by_name_(context.selection.is_only_by_name()),
        writer_(context, categories, EventWriter::Origin::perf) {}

  // Returns how many threads it may have missed.
  Result<size_t> open(const SourceContext& context, weft_category category, const Error& refusal) {
    CategoryRings& added = open_.emplace_back();
    added.category = category;
    if (const Result<void> opened = added.rings.open(attributes_for(category), context); !opened) {
      return error("kernel.no_perf_events", {{"errno", Errno{errno_of(opened.error())}},
                                             {"cause", message_of(opened.error())},
                                             {"bpf", message_of(refusal)}});
    }
    WEFT_TRY(added.rings.map(std::bit_floor(context.buffer_size.value_or(kDefaultBufferSize))));
    if (!context.is_launched) added.rings.events().set_enabled(true);
    return added.rings.events().doubtful_threads();
  }

  Result<Progress> poll(SourceOutput& output) override {
    writer_.define_schemas(output);
    const uint64_t until = is_stopped_ ? UINT64_MAX : monotonic_ns() - kPerfWritingMarginNs;
    drain();
    std::ranges::stable_sort(waiting_, {}, &weft_cell::time_ns);
    const auto later = std::ranges::upper_bound(waiting_, until, {}, &weft_cell::time_ns);
    std::for_each(waiting_.begin(), later, [&](const weft_cell& cell) { writer_.write(output, cell); });
    waiting_.erase(waiting_.begin(), later);
    return Progress{until};
  }

  [[nodiscard]] Categories categories() const override { return categories_; }

  Result<void> record_only(Categories wanted) override {
    const std::lock_guard lock(events_mutex_);
    for (CategoryRings& it : open_) it.rings.events().set_enabled(it.is_enabled = wanted[it.category]);
    return {};
  }

  void stop() override {
    for (const CategoryRings& it : open_) it.rings.events().set_enabled(false);
    is_stopped_ = true;
  }

  Result<void> add_totals(SourceOutput& /*output*/, SourceTotals& totals) override {
    for (const CategoryRings& it : open_) {
      totals.summary.kernel.emplace_back(writer_.totals_of(it.category, totals)).lost_ring_full +=
          it.rings.read_counts().lost;
      note_children_left_out(totals.summary.notices, follows_ ? 0 : it.children);
    }
    if (is_only_by_name_ && open_.front().children != 0)
      totals.summary.notices.push_back(error("recording.has_other_programs"));
    return {};
  }

  Result<void> add_process(int32_t pid) override {
    const std::lock_guard lock(events_mutex_);
    drain();
    for (CategoryRings& it : open_) {
      if (it.rings.has_process(pid)) continue;
      WEFT_TRY(it.rings.add_process(pid));
      it.rings.events().set_enabled(it.is_enabled);
    }
    return {};
  }

  [[nodiscard]] bool is_following() const override {
    const std::lock_guard lock(events_mutex_);
    return follows_ && std::ranges::any_of(open_, [](const CategoryRings& it) {
             return it.rings.events().has_live_thread();
           });
  }

 private:
  void drain() {
    for (CategoryRings& it : open_)
      it.rings.drain(
          [&](const perf_event_header& header, ByteView record) { it.take(header, record, waiting_); });
  }

  Categories categories_;
  bool follows_;
  bool is_only_by_name_;
  mutable std::mutex events_mutex_;  // the main thread looks at them
  bool is_stopped_ = false;
  EventWriter writer_;
  std::list<CategoryRings> open_;
  std::vector<weft_cell> waiting_;
};

}  // namespace

Result<std::unique_ptr<Source>> make_perf_source(const SourceContext& context, Categories categories,
                                                 const Error& refusal) {
  auto source = std::make_unique<PerfSource>(context, categories);
  size_t doubtful = 0;
  for (const weft_category category : {WEFT_SCHED, WEFT_FAULTS}) {
    if (categories[category])
      doubtful = std::max(doubtful, WEFT_TRY(source->open(context, category, refusal)));
  }
  if (doubtful != 0) context.notify(error("profile.threads_missed", {{"threads", doubtful}}));
  context.notify(error("kernel.using_perf_events", {{"bpf", message_of(refusal)}}));
  return source;
}

}  // namespace weft::kernel

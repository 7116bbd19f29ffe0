#include "kernel/perf_source.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "error/catalogue.h"
#include "kernel/children.h"
#include "kernel/event_source.h"
#include "kernel/event_writer.h"
#include "kernel/perf_open.h"

namespace weft::kernel {
namespace {

// A user may lock 516K for each CPU, and there are two buffers on each.
constexpr size_t kDefaultBufferSize = 256 << 10;
// A record's time is taken before it is written.
constexpr uint64_t kPerfMarginNs = 5'000'000;
constexpr int kPerfOpeningAttempts = 8;
// PERF_FORMAT_LOST, which older headers lack.
constexpr uint64_t kReadsLosses = 1 << 4;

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

struct LostRecord {
  uint64_t id;
  uint64_t count;
};

perf_event_attr attributes_for(const SourceContext& context, weft_category category) {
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
  attributes.read_format = kReadsLosses;
  attributes.exclude_kernel = attributes.exclude_hv = attributes.inherit = attributes.use_clockid = 1;
  attributes.inherit_thread = attributes.task = !context.follow;
  attributes.disabled = attributes.enable_on_exec = context.is_launched;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

Result<Descriptor> open_event(perf_event_attr attributes, int32_t tid, int cpu) {
  Result<Descriptor> event = open_perf_event(attributes, tid, cpu);
  if (event || event.error().name != "perf.unknown_read_format") return event;
  attributes.read_format = 0;
  return open_perf_event(attributes, tid, cpu);
}

std::vector<int32_t> threads_of(int32_t pid) {
  std::vector<int32_t> threads;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc/" + std::to_string(pid) + "/task", failure), end;
       entry != end; entry.increment(failure)) {
    threads.push_back(static_cast<int32_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10)));
  }
  std::ranges::sort(threads);
  return threads;
}

// One category's events on one CPU. Only an event that is bound to a CPU is inherited by new threads.
class CpuBuffer {
 public:
  explicit CpuBuffer(weft_category category) : category_(category) {}

  Result<void> add(Descriptor event, size_t size) {
    if (!events_.empty()) {
      if (ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, events_.front().get()) != 0)
        return system_error("PERF_EVENT_IOC_SET_OUTPUT");
    } else {
      Result<Mapping> pages = Mapping::shared(event.get(), 0, kPageSize + size);
      if (!pages) return error("kernel.perf_memory", {{"size", size}});
      pages_ = std::move(*pages);
    }
    events_.push_back(std::move(event));
    return {};
  }

  void read(std::vector<weft_cell>& cells) {
    if (events_.empty()) return;
    auto& control = pages_.as<perf_event_mmap_page>();
    const uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
    for (uint64_t position = control.data_tail; position < head;) {
      const auto header = copy_from<perf_event_header>(position);
      take(header, position + sizeof header, cells);
      position += std::max<size_t>(header.size, sizeof header);
    }
    __atomic_store_n(&control.data_tail, head, __ATOMIC_RELEASE);
  }

  void set_enabled(bool enabled) const {
    for (const Descriptor& event : events_)
      ioctl(event.get(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }

  // An event hangs up once its thread, and all that have inherited it, have ended.
  [[nodiscard]] bool has_live_thread() const {
    return std::ranges::any_of(events_, [](const Descriptor& event) {
      pollfd end{event.get(), 0, 0};
      return ::poll(&end, 1, 0) == 0;
    });
  }

  // The buffer tells of a loss only with its next record, which may never come.
  [[nodiscard]] uint64_t lost() const {
    uint64_t counted = 0;
    for (const Descriptor& event : events_) {
      std::array<uint64_t, 2> value_and_lost{};
      if (::read(event.get(), value_and_lost.data(), sizeof value_and_lost) > 0) counted += value_and_lost[1];
    }
    return std::max(counted, lost_);
  }

  [[nodiscard]] weft_category category() const { return category_; }
  [[nodiscard]] uint64_t children() const { return children_; }

 private:
  template <typename Value>
  [[nodiscard]] Value copy_from(uint64_t position) const {
    const ByteView data = pages_.bytes().subspan(kPageSize);
    std::array<uint8_t, sizeof(Value)> bytes{};
    for (uint8_t& byte : bytes) byte = data[position++ & (data.size() - 1)];
    return std::bit_cast<Value>(bytes);
  }

  void take(const perf_event_header& header, uint64_t position, std::vector<weft_cell>& cells) {
    if (header.type == PERF_RECORD_LOST) lost_ += copy_from<LostRecord>(position).count;
    if (header.type == PERF_RECORD_FORK) {
      const auto fork = copy_from<ForkRecord>(position);
      children_ += fork.pid != fork.parent_pid ? 1 : 0;
    }
    if (header.type == PERF_RECORD_SAMPLE) {
      const auto fault = copy_from<FaultRecord>(position);
      cells.push_back({0, WEFT_KERNEL_PAGE_FAULT, fault.pid, fault.tid, fault.time_ns});
      cells.back().values.fault = {.address = fault.address};
    }
    if (header.type != PERF_RECORD_SWITCH) return;
    const auto change = copy_from<SwitchRecord>(position);
    const bool is_out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    const bool is_preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
    cells.push_back(
        {0, is_out ? WEFT_KERNEL_SWITCH_OUT : WEFT_KERNEL_SWITCH_IN, change.pid, change.tid, change.time_ns});
    cells.back().values.change = {
        .cpu = change.cpu, .reason = static_cast<uint8_t>(is_preempted ? WEFT_PREEMPTED : WEFT_BLOCKED)};
  }

  weft_category category_;
  std::vector<Descriptor> events_;  // the first owns the buffer
  Mapping pages_;
  uint64_t lost_ = 0;
  uint64_t children_ = 0;
};

class PerfSource final : public CategorySource {
 public:
  PerfSource(const SourceContext& context, Categories categories)
      : categories_(categories),
        follows_(context.follow),
        writer_(context, categories, EventWriter::Origin::perf) {}

  Result<void> open(const SourceContext& context, weft_category category, const std::vector<int32_t>& threads,
                    const Error& refusal) {
    const perf_event_attr attributes = attributes_for(context, category);
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
      CpuBuffer& buffer = buffers_.emplace_back(category);
      for (const int32_t tid : threads) {
        Result<Descriptor> event = open_event(attributes, tid, cpu);
        const int cause = event ? 0 : errno_of(event.error());
        if (cause == ESRCH || cause == ENODEV) continue;
        if (!event) {
          return error(
              "kernel.no_perf_events",
              {{"errno", Errno{cause}}, {"cause", message_of(event.error())}, {"bpf", message_of(refusal)}});
        }
        WEFT_TRY(
            buffer.add(std::move(*event), std::bit_floor(context.buffer_size.value_or(kDefaultBufferSize))));
      }
    }
    return {};
  }

  Result<Progress> poll(SourceOutput& output) override {
    writer_.define_schemas(output);
    const uint64_t until = is_stopped_ ? UINT64_MAX : monotonic_ns() - kPerfMarginNs;
    for (CpuBuffer& buffer : buffers_) buffer.read(waiting_);
    std::ranges::stable_sort(waiting_, {}, &weft_cell::time_ns);
    const auto later = std::ranges::upper_bound(waiting_, until, {}, &weft_cell::time_ns);
    std::for_each(waiting_.begin(), later, [&](const weft_cell& cell) { writer_.write(output, cell); });
    waiting_.erase(waiting_.begin(), later);
    return Progress{until};
  }

  [[nodiscard]] Categories categories() const override { return categories_; }

  Result<void> record_only(Categories wanted) override {
    for (const CpuBuffer& buffer : buffers_) buffer.set_enabled(wanted[buffer.category()]);
    return {};
  }

  void stop() override {
    for (const CpuBuffer& buffer : buffers_) buffer.set_enabled(false);
    is_stopped_ = true;
  }

  Result<void> add_totals(SourceOutput& /*output*/, SourceTotals& totals) override {
    for (size_t category = 0; category < categories_.size(); category++) {
      if (!categories_[category]) continue;
      trace::KernelTotals& counted = totals.summary.kernel.emplace_back(writer_.totals_of(category, totals));
      uint64_t children = 0;
      for (const CpuBuffer& buffer : buffers_) {
        if (buffer.category() != category) continue;
        counted.lost_ring_full += buffer.lost();
        children += buffer.children();
      }
      note_children_left_out(totals.summary.notices, children);
    }
    return {};
  }

  [[nodiscard]] bool is_following() const override {
    return follows_ && std::ranges::any_of(buffers_, &CpuBuffer::has_live_thread);
  }

 private:
  Categories categories_;
  bool follows_;
  bool is_stopped_ = false;
  EventWriter writer_;
  std::vector<CpuBuffer> buffers_;
  std::vector<weft_cell> waiting_;
};

}  // namespace

Result<std::unique_ptr<Source>> make_perf_source(const SourceContext& context, Categories categories,
                                                 const Error& refusal) {
  std::unique_ptr<PerfSource> source;
  size_t doubtful = 0;
  // Nothing tells whether a thread that began meanwhile has inherited the events, and it must not get two.
  for (int attempt = 0; attempt < kPerfOpeningAttempts && (attempt == 0 || doubtful != 0); attempt++) {
    source = std::make_unique<PerfSource>(context, categories);
    const std::vector<int32_t> threads = threads_of(context.pid);
    for (const weft_category category : {WEFT_SCHED, WEFT_FAULTS}) {
      if (categories[category]) WEFT_TRY(source->open(context, category, threads, refusal));
    }
    doubtful = static_cast<size_t>(std::ranges::count_if(
        threads_of(context.pid), [&](int32_t tid) { return !std::ranges::binary_search(threads, tid); }));
  }
  if (doubtful != 0) context.notify(error("profile.threads_missed", {{"threads", doubtful}}));
  context.notify(error("kernel.using_perf_events", {{"bpf", message_of(refusal)}}));
  return source;
}

}  // namespace weft::kernel

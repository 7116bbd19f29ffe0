#include "kernel/perf/rings.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "kernel/perf/open.h"
#include "process/proc_files.h"

namespace weft::kernel {
namespace {

constexpr size_t kSmallestLateRing = 256 << 10;

}  // namespace

Result<void> PerfRings::open(perf_event_attr attributes, const EventTargets& context) {
  follows_ = context.follow;
  processes_ = {context.pids.begin(), context.pids.end()};
  attributes.task = 1;
  attributes.read_format = 1 << 4;  // PERF_FORMAT_LOST, which older headers and kernels lack
  Result<EventSet> opened = EventSet::open(attributes, context, EventSet::Spread::per_thread_and_cpu);
  if (!opened && errno_of(opened.error()) == EINVAL) {
    attributes.read_format = 0;
    opened = EventSet::open(attributes, context, EventSet::Spread::per_thread_and_cpu);
  }
  events_ = WEFT_TRY(std::move(opened));
  return {};
}

Result<void> PerfRings::map(size_t size) {
  rings_.clear();
  ring_size_ = size;
  return connect(events_.events());
}

// A fork leaves no record while the event is off.
bool PerfRings::has_process(int32_t pid) const {
  if (processes_.contains(pid)) return true;
  const std::optional<process::TaskStatus> status = process::read_status(pid);
  if (!follows_ || !status || status->parent == 0 || events_.came_before(pid)) return false;
  return has_process(status->parent);
}

Result<std::span<const OpenEvent>> PerfRings::add_process(int32_t pid) {
  const std::span<const OpenEvent> added = WEFT_TRY(events_.add_process(pid));
  processes_.insert(pid);
  Result<void> connected = connect(added);
  // How much a user may lock is found by trying.
  while (!connected && connected.error().name == "kernel.perf_memory" && ring_size_ > kSmallestLateRing) {
    ring_size_ /= 2;
    connected = map(ring_size_);
  }
  WEFT_TRY(connected);
  return added;
}

void PerfRings::note_family(const perf_event_header& header, ByteView record) {
  if (!follows_ || (header.type != PERF_RECORD_FORK && header.type != PERF_RECORD_EXIT)) return;
  const auto [pid, parent, tid] =
      read_at<std::array<int32_t, 3>>(record, sizeof header).value_or(std::array<int32_t, 3>{});
  if (pid == tid && header.type == PERF_RECORD_FORK) processes_.insert(pid);
  if (pid == tid && header.type == PERF_RECORD_EXIT) processes_.erase(pid);
}

Result<void> PerfRings::connect(std::span<const OpenEvent> events) {
  for (const OpenEvent& event : events) {
    if (rings_.contains(event.cpu)) continue;
    Result<Mapping> pages = Mapping::shared(event.descriptor.get(), 0, kPageSize + ring_size_);
    if (!pages) return error("kernel.perf_memory", {{"size", ring_size_}});
    rings_[event.cpu] = {event.descriptor.get(), std::move(*pages)};
  }
  for (const OpenEvent& event : events) {
    const int owner = rings_.at(event.cpu).owner;
    if (owner != event.descriptor.get() &&
        ioctl(event.descriptor.get(), PERF_EVENT_IOC_SET_OUTPUT, owner) != 0)
      return system_error("PERF_EVENT_IOC_SET_OUTPUT");
  }
  return {};
}

void PerfRings::drain(const Take& take) {
  for (const auto& [cpu, ring] : rings_) {
    auto& control = ring.pages.as<perf_event_mmap_page>();
    const ByteView data = ring.pages.bytes().subspan(kPageSize);
    const uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
    for (uint64_t position = control.data_tail; position < head;) {
      ByteView record = data.subspan(position % data.size());
      const auto header = *read_at<perf_event_header>(record, 0);
      const size_t size = std::max<size_t>(header.size, sizeof header);
      if (size > record.size()) {
        wrapped_.assign(record.data(), record.data() + record.size());
        append(wrapped_, data.first(size - record.size()));
        record = wrapped_;
      }
      if (header.type == PERF_RECORD_LOST)
        reported_lost_ += read_at<uint64_t>(record, sizeof header + sizeof(uint64_t)).value_or(0);
      note_family(header, record.first(size));
      take(header, record.first(size));
      __atomic_store_n(&control.data_tail, position += size, __ATOMIC_RELEASE);
    }
  }
}

// A ring reports a loss only with its next record, which may never come. So the events are asked too.
PerfRings::Counts PerfRings::read_counts() const {
  Counts sum;
  for (const OpenEvent& event : events_.events()) {
    Counts one;
    if (::read(event.descriptor.get(), &one, sizeof one) > 0)
      sum = {sum.count + one.count, sum.lost + one.lost};
  }
  return {sum.count, std::max<uint64_t>(sum.lost, reported_lost_)};
}

}  // namespace weft::kernel

#include "kernel/perf/rings.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "kernel/perf/open.h"

namespace weft::kernel {

Result<void> PerfRings::open(perf_event_attr attributes, const SourceContext& context) {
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
  for (const OpenEvent& event : events_.events()) {
    if (rings_.contains(event.cpu)) continue;
    Result<Mapping> pages = Mapping::shared(event.descriptor.get(), 0, kPageSize + size);
    if (!pages) return error("kernel.perf_memory", {{"size", size}});
    rings_[event.cpu] = {event.descriptor.get(), std::move(*pages)};
  }
  for (const OpenEvent& event : events_.events()) {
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

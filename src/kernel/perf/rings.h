// The rings that an event writes its records to, one for each CPU.
#pragma once

#include <atomic>
#include <map>
#include <set>

#include "base/mapping.h"
#include "kernel/perf/event_set.h"

namespace weft::kernel {

// A record's time is taken before it is written, so one that is this recent may not be in its ring yet.
constexpr uint64_t kPerfWritingMarginNs = 5'000'000;

class PerfRings {
 public:
  struct Counts {
    uint64_t count = 0;
    uint64_t lost = 0;  // records
  };
  // `record` starts with its header, and lives until it returns.
  using Take = std::function<void(const perf_event_header& header, ByteView record)>;

  Result<void> open(perf_event_attr attributes, const EventTargets& context);
  // `size` is a power of two. After the error kernel.perf_memory, a smaller one can be tried.
  Result<void> map(size_t size);
  // Whether a process has the event, by now. The rings must have been emptied just before.
  [[nodiscard]] bool has_process(int32_t pid) const;
  // False for a child that has the event only because the kernel cannot leave it out.
  [[nodiscard]] bool is_wanted(int32_t pid) const { return follows_ || processes_.contains(pid); }
  // As EventSet::add_process.
  Result<std::span<const OpenEvent>> add_process(int32_t pid);
  [[nodiscard]] const EventSet& events() const { return events_; }

  // Empties the rings, one after the other.
  void drain(const Take& take);
  [[nodiscard]] Counts read_counts() const;

 private:
  struct Ring {
    int owner = -1;  // the event that it was mapped from
    Mapping pages;
  };

  Result<void> connect(std::span<const OpenEvent> events);
  void note_family(const perf_event_header& header, ByteView record);

  EventSet events_;
  size_t ring_size_ = 0;
  bool follows_ = false;
  std::set<int32_t> processes_;  // that have it, as far as the records tell
  std::map<int, Ring> rings_;
  Bytes wrapped_;
  std::atomic<uint64_t> reported_lost_ = 0;
};

}  // namespace weft::kernel

// The collector's side of a recording's kernel sources: polls them, and weaves their records in with the
// threads' own.
#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "kernel/source.h"
#include "recording/collector/thread_merger.h"

namespace weft::recording {

class KernelFeed final : kernel::SourceOutput {
 public:
  using Deliver = std::function<void(const trace::Item&)>;
  struct Origin {
    ThreadMerger::ThreadId thread;
    size_t source = 0;
    layout::RingStamp stamp;
    std::optional<trace::AddressSpaceId> space;
  };
  using Keep = std::function<void(const Origin& origin, ByteView record, uint64_t ticks)>;

  // `clocks` are two samples that lie some milliseconds apart.
  KernelFeed(std::vector<kernel::Source*> sources, std::optional<uint64_t> event_limit,
             std::pair<ClockSample, ClockSample> clocks, Deliver deliver);

  kernel::SourceOutput& output() { return *this; }
  ThreadMerger& merger() { return merger_; }
  // Records go to `keep` instead of the merger, and count only once count_event() is told of them.
  void divert(Keep keep) { keep_ = std::move(keep); }
  // Its records count towards neither a probe's total nor the limit.
  void note_uncounted_schema(uint32_t schema) { uncounted_schemas_.insert(schema); }
  void count_event(uint32_t schema) { events_of_schema_[schema]++; }
  [[nodiscard]] bool has_reached_limit() const { return events_left_ == 0; }
  [[nodiscard]] bool wants_to_stop() const { return wants_to_stop_; }
  [[nodiscard]] bool has_more_to_read() const { return has_more_to_read_; }

  // All user records up to `ticks` are in the merger. Returns the ticks up to which all is delivered.
  Result<uint64_t> advance(uint64_t ticks);
  // Stops the sources, and delivers all that is left.
  Result<void> drain();
  // `probe_of` knows the schemas of user probes. Returns the sources' aggregates.
  Result<std::vector<trace::Aggregate>> add_totals(trace::Summary& summary, trace::TableList& tables,
                                                   std::vector<ir::MapContents>& maps,
                                                   const std::function<uint32_t(uint32_t schema)>& probe_of);

  void add_source(kernel::Source* source);
  void set_paused(bool paused);
  void reset();

 private:
  void define(const trace::Schema& schema) override;
  void name(const trace::Symbol& symbol) override { deliver_(symbol); }
  void add(int32_t pid, int32_t tid, ByteView record, const layout::RingStamp& stamp) override;
  void add_in_space(int32_t pid, int32_t tid, trace::AddressSpaceId space, ByteView record) override;

  [[nodiscard]] bool is_paused() const { return !pauses_.empty() && pauses_.back().end_ns == UINT64_MAX; }
  Result<uint64_t> poll_sources();
  void calibrate(uint64_t complete_until_ns);
  [[nodiscard]] uint64_t ticks_at(uint64_t nanoseconds) const;
  void deliver_until(uint64_t ticks);
  void cut_to_limit(std::vector<ThreadMerger::Batch>& batches);

  std::vector<kernel::Source*> sources_;
  size_t polled_ = 0;
  uint64_t events_left_;
  bool has_limit_;
  Deliver deliver_;
  Keep keep_;
  ThreadMerger merger_;
  bool has_more_to_read_ = false;
  bool wants_to_stop_ = false;
  bool is_drained_ = false;
  uint64_t delivered_until_ = 0;
  // Records from these times are dropped. The last is open while the pause lasts.
  struct Pause {
    uint64_t begin_ns = 0;
    uint64_t end_ns = UINT64_MAX;
  };
  std::vector<Pause> pauses_;

  ClockSample first_sample_;
  std::deque<ClockSample> samples_;  // the first is the latest that is older than all records to come
  double ticks_per_ns_ = 1;

  std::unordered_map<uint32_t, uint32_t> probe_of_schema_;
  std::unordered_map<uint32_t, uint64_t> events_of_schema_;
  std::unordered_set<uint32_t> uncounted_schemas_;
};

}  // namespace weft::recording

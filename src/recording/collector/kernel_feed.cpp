#include "recording/collector/kernel_feed.h"

#include <algorithm>

#include "recording/tick_rate.h"
#include "trace/records.h"

namespace weft::recording {
namespace {

// If a thread that is stopped in the middle of a record holds back more than this, the others go on.
constexpr size_t kMostHeldBytes = 128 << 20;
constexpr uint64_t kSampleIntervalNs = 1'000'000;
constexpr size_t kMostSamples = 1 << 16;
// For the error of a conversion.
constexpr uint64_t kMarginNs = 100'000;

template <typename Visit>
void for_each_frame(ByteView records, Visit visit) {
  while (const std::optional<trace::RecordFrame> frame = trace::first_record(records)) {
    visit(*frame);
    records = records.subspan(frame->size);
  }
}

}  // namespace

KernelFeed::KernelFeed(std::vector<kernel::Source*> sources, std::optional<uint64_t> event_limit,
                       std::pair<ClockSample, ClockSample> clocks, Deliver deliver)
    : sources_(std::move(sources)),
      events_left_(event_limit.value_or(UINT64_MAX)),
      has_limit_(event_limit.has_value()),
      deliver_(std::move(deliver)),
      first_sample_(clocks.first),
      samples_{clocks.second},
      ticks_per_ns_(ticks_per_ns_between(clocks.first, clocks.second)) {}

void KernelFeed::define(const trace::Schema& schema) {
  probe_of_schema_[schema.id] = schema.probe;
  deliver_(schema);
}

void KernelFeed::add(int32_t pid, int32_t tid, ByteView record, const layout::RingStamp& stamp) {
  const std::optional<trace::RecordFrame> frame = trace::first_record(record);
  if (!frame || has_reached_limit()) return;
  for (const Pause& pause : pauses_) {
    if (pause.begin_ns <= frame->ticks && frame->ticks < pause.end_ns) return;
  }
  if (keep_) return keep_({{pid, tid}, polled_, stamp}, record.first(frame->size), ticks_at(frame->ticks));
  merger_.add_kernel({pid, tid}, polled_, record.first(frame->size), ticks_at(frame->ticks), stamp);
}

void KernelFeed::add_in_space(int32_t pid, int32_t tid, trace::AddressSpaceId space, ByteView record) {
  const std::optional<trace::RecordFrame> frame = trace::first_record(record);
  if (!frame || has_reached_limit()) return;
  if (keep_)
    return keep_({{pid, tid}, polled_, {}, space}, record.first(frame->size), ticks_at(frame->ticks));
  Bytes timed(record.begin(), record.begin() + frame->size);
  std::ranges::copy(bytes_of(ticks_at(frame->ticks)), timed.begin() + offsetof(RecordHeader, ticks));
  merger_.add_user({pid, tid}, space, timed, {});
}

uint64_t KernelFeed::ticks_at(uint64_t nanoseconds) const {
  const ClockSample base = samples_.front();
  const auto elapsed = static_cast<double>(static_cast<int64_t>(nanoseconds - base.nanoseconds));
  const double ticks = std::clamp(elapsed * ticks_per_ns_, -static_cast<double>(base.ticks), 0x1p62);
  return base.ticks + static_cast<uint64_t>(static_cast<int64_t>(ticks));
}

void KernelFeed::calibrate(uint64_t complete_until_ns) {
  if (monotonic_ns() - samples_.back().nanoseconds >= kSampleIntervalNs) {
    samples_.push_back(sample_clocks());
    ticks_per_ns_ = ticks_per_ns_between(first_sample_, samples_.back());
  }
  while (samples_.size() > kMostSamples ||
         (samples_.size() > 1 && samples_[1].nanoseconds <= complete_until_ns))
    samples_.pop_front();
}

// Returns the ticks up to which they are complete.
Result<uint64_t> KernelFeed::poll_sources() {
  uint64_t complete_until_ns = monotonic_ns();
  has_more_to_read_ = false;
  for (polled_ = 0; polled_ < sources_.size(); polled_++) {
    const kernel::Source::Progress progress = WEFT_TRY(sources_[polled_]->poll(*this));
    complete_until_ns = std::min(complete_until_ns, progress.complete_until_ns);
    has_more_to_read_ |= progress.more_to_read;
    wants_to_stop_ |= progress.wants_to_stop;
  }
  calibrate(complete_until_ns);
  std::erase_if(pauses_, [&](const Pause& pause) { return pause.end_ns < complete_until_ns; });
  return ticks_at(complete_until_ns - std::min(complete_until_ns, kMarginNs));
}

Result<uint64_t> KernelFeed::advance(uint64_t ticks) {
  const uint64_t kernel_ticks = WEFT_TRY(poll_sources());
  const bool holds_too_much = merger_.held_bytes() > kMostHeldBytes;
  deliver_until(holds_too_much ? std::max(ticks, kernel_ticks) : std::min(ticks, kernel_ticks));
  return delivered_until_;
}

void KernelFeed::deliver_until(uint64_t ticks) {
  delivered_until_ = std::max(delivered_until_, ticks);
  std::vector<ThreadMerger::Batch> batches = merger_.take_until(delivered_until_);
  if (has_limit_) cut_to_limit(batches);
  for (const ThreadMerger::Batch& batch : batches) {
    if (batch.records.empty()) continue;
    for_each_frame(batch.records,
                   [&](const trace::RecordFrame& frame) { events_of_schema_[frame.schema]++; });
    deliver_(trace::Events{batch.thread.pid, batch.thread.tid, batch.space, batch.records});
  }
}

// Keeps the earliest records, whichever threads made them.
void KernelFeed::cut_to_limit(std::vector<ThreadMerger::Batch>& batches) {
  struct Candidate {
    uint64_t ticks;
    size_t batch;
    size_t size;
    bool is_event;
  };
  std::vector<Candidate> candidates;
  for (size_t batch = 0; batch < batches.size(); batch++) {
    for_each_frame(batches[batch].records, [&](const trace::RecordFrame& frame) {
      candidates.push_back({frame.ticks, batch, frame.size, !uncounted_schemas_.contains(frame.schema)});
    });
  }
  if (candidates.size() > events_left_) std::ranges::stable_sort(candidates, {}, &Candidate::ticks);
  for (const Candidate& candidate : candidates) {
    Bytes& records = batches[candidate.batch].records;
    if (events_left_ == 0) {
      records.resize(records.size() - candidate.size);
    } else if (candidate.is_event) {
      events_left_--;
    }
  }
}

Result<void> KernelFeed::drain() {
  for (kernel::Source* source : sources_) source->stop();
  // The second round in a row without a backlog has seen all that came before the stop.
  for (int calm_rounds = 0; calm_rounds < 2; calm_rounds = has_more_to_read_ ? 0 : calm_rounds + 1) {
    WEFT_TRY(advance(UINT64_MAX));
  }
  deliver_until(UINT64_MAX);
  is_drained_ = true;
  return {};
}

void KernelFeed::add_source(kernel::Source* source) {
  sources_.push_back(source);
  if (is_paused()) source->set_paused(true);
}

void KernelFeed::set_paused(bool paused) {
  if (paused == is_paused()) return;
  if (paused) {
    pauses_.push_back({monotonic_ns()});
  } else {
    pauses_.back().end_ns = monotonic_ns();
  }
  for (kernel::Source* source : sources_) source->set_paused(paused);
}

void KernelFeed::reset() {
  for (kernel::Source* source : sources_) source->reset();
}

Result<std::vector<trace::Aggregate>> KernelFeed::add_totals(
    trace::Summary& summary, trace::TableList& tables, std::vector<ir::MapContents>& maps,
    const std::function<uint32_t(uint32_t schema)>& probe_of) {
  for (const auto& [schema, events] : events_of_schema_) {
    const auto known = probe_of_schema_.find(schema);
    const uint32_t probe = known != probe_of_schema_.end() ? known->second : probe_of(schema);
    if (probe != 0 && !uncounted_schemas_.contains(schema)) summary.probes.at(probe - 1).events += events;
  }
  std::vector<trace::Aggregate> aggregates;
  kernel::SourceTotals totals{summary, aggregates, tables, maps,
                              [this](uint32_t schema) { return events_of_schema_[schema]; }};
  for (kernel::Source* source : sources_)
    WEFT_TRY(is_drained_ ? source->finish(*this, totals) : source->add_totals(*this, totals));
  return aggregates;
}

}  // namespace weft::recording

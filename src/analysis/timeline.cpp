#include "analysis/timeline.h"

#include <algorithm>
#include <queue>

namespace weft::analysis {
namespace {

// What a batch costs beside its records, roughly.
constexpr size_t kBatchOverhead = 128;

uint64_t scale(uint64_t ticks, double ns_per_tick) {
  return static_cast<uint64_t>(std::min(static_cast<double>(ticks) * ns_per_tick + 0.5, 0x1p62));
}

}  // namespace

void TickClock::start(ClockSample sample, double ticks_per_ns) {
  estimated_ns_per_tick_ = ticks_per_ns > 1e-6 && ticks_per_ns < 1e6 ? 1 / ticks_per_ns : 1;
  restart(sample);
}

void TickClock::restart(ClockSample sample) {
  samples_ = {sample};
  update_slope();
}

bool TickClock::went_back(ClockSample sample) const {
  return sample.ticks < samples_.back().ticks && sample.nanoseconds > samples_.back().nanoseconds;
}

void TickClock::add(ClockSample sample) {
  if (sample.ticks <= samples_.back().ticks || sample.nanoseconds < samples_.back().nanoseconds) return;
  samples_.push_back(sample);
  update_slope();
}

void TickClock::forget_before(uint64_t ticks) {
  while (samples_.size() > 1 && samples_[1].ticks <= ticks) {
    samples_.pop_front();
    update_slope();
  }
}

void TickClock::update_slope() {
  ns_per_tick_ = samples_.size() == 1
                     ? estimated_ns_per_tick_
                     : static_cast<double>(samples_[1].nanoseconds - samples_[0].nanoseconds) /
                           static_cast<double>(samples_[1].ticks - samples_[0].ticks);
}

uint64_t TickClock::nanoseconds_at(uint64_t ticks) {
  forget_before(ticks);
  const ClockSample base = samples_.front();
  return ticks >= base.ticks
             ? base.nanoseconds + scale(ticks - base.ticks, ns_per_tick_)
             : base.nanoseconds - std::min(base.nanoseconds, scale(base.ticks - ticks, ns_per_tick_));
}

void Timeline::add(const trace::Events& events) {
  size_t size = 0;
  while (const auto header = trace::first_record(events.records.subspan(size))) {
    lost_order_ |= header->ticks < forced_ticks_;
    size += header->size;
  }
  if (size == 0) return;
  const ByteView records = events.records.first(size);
  threads_[{events.pid, events.tid}].push_back({events.space, Bytes(records.begin(), records.end())});
  watermarks_.note_events();
  held_bytes_ += size + kBatchOverhead;
  if (held_bytes_ <= max_held_bytes_) return;
  release(UINT64_MAX, max_held_bytes_ / 2);
  forced_ticks_ = released_ticks_;
}

void Timeline::advance(const trace::Watermark& watermark) {
  if (watermarks_.keep(watermark)) advance_now(watermark);
}

void Timeline::advance_now(const trace::Watermark& watermark) {
  if (clock_.went_back(watermark.clock)) {
    release(UINT64_MAX, 0);
    clock_.restart(watermark.clock);
  }
  clock_.add(watermark.clock);
  release(watermark.ticks, 0);
  if (threads_.empty()) clock_.forget_before(watermark.ticks);
}

void Timeline::finish(std::optional<ClockSample> end) {
  if (end) clock_.add(*end);
  release(UINT64_MAX, 0);
}

trace::RecordFrame Timeline::next_frame(const Threads::value_type& thread) {
  const Batch& batch = thread.second.front();
  return trace::frame_of(ByteView(batch.records).subspan(batch.offset));
}

void Timeline::release(uint64_t until_ticks, size_t bytes_to_keep) {
  struct Head {
    uint64_t ticks;
    Threads::iterator thread;

    bool operator>(const Head& other) const {
      return ticks != other.ticks ? ticks > other.ticks : thread->first > other.thread->first;
    }
  };
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  for (auto thread = threads_.begin(); thread != threads_.end(); ++thread) {
    heads.push({next_frame(*thread).ticks, thread});
  }
  while (!heads.empty() && heads.top().ticks <= until_ticks && held_bytes_ > bytes_to_keep) {
    const auto thread = heads.top().thread;
    heads.pop();
    release_next(*thread);
    // One thread often has many events in a row.
    const uint64_t own_until = heads.empty() ? until_ticks : std::min(until_ticks, heads.top().ticks);
    while (!thread->second.empty() && held_bytes_ > bytes_to_keep && next_frame(*thread).ticks < own_until)
      release_next(*thread);
    if (thread->second.empty()) {
      threads_.erase(thread);
    } else {
      heads.push({next_frame(*thread).ticks, thread});
    }
  }
}

// Other tools sort by time, so equal times would lose a thread's order there.
uint64_t Timeline::next_time_ns(Thread thread, uint64_t ticks) {
  const uint64_t time_ns = clock_.nanoseconds_at(ticks);
  if (time_ns > latest_ns_ || thread == latest_thread_ ||
      std::ranges::count(others_at_latest_, thread) != 0) {
    latest_ns_ = std::max(time_ns, latest_ns_ + 1);
    others_at_latest_.clear();
  } else {
    others_at_latest_.push_back(latest_thread_);
  }
  latest_thread_ = thread;
  return latest_ns_;
}

void Timeline::release_next(Threads::value_type& thread) {
  const trace::RecordFrame frame = next_frame(thread);
  Batch& batch = thread.second.front();
  released_ticks_ = frame.ticks;
  visit_({.time_ns = next_time_ns(thread.first, frame.ticks),
          .pid = thread.first.first,
          .tid = thread.first.second,
          .space = batch.space,
          .schema = frame.schema,
          .record = ByteView(batch.records).subspan(batch.offset, frame.size)});
  batch.offset += frame.size;
  if (batch.offset < batch.records.size()) return;
  held_bytes_ -= batch.records.size() + kBatchOverhead;
  thread.second.pop_front();
}

}  // namespace weft::analysis

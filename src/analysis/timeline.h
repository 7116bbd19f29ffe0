// Puts the events of all threads in order, and gives them times.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "trace/items.h"
#include "trace/records.h"
#include "trace/watermark_filter.h"

namespace weft::analysis {

// Turns ticks into CLOCK_MONOTONIC along straight lines between samples.
class TickClock {
 public:
  void start(ClockSample sample, double ticks_per_ns);
  void add(ClockSample sample);
  // Whether the counter has been set back since the last sample.
  [[nodiscard]] bool went_back(ClockSample sample) const;
  void restart(ClockSample sample);
  // Nothing earlier than `ticks` will be asked for.
  void forget_before(uint64_t ticks);
  uint64_t nanoseconds_at(uint64_t ticks);

 private:
  void update_slope();

  std::deque<ClockSample> samples_{ClockSample{}};  // never empty
  double estimated_ns_per_tick_ = 1;
  double ns_per_tick_ = 1;  // from the first sample on
};

struct Event {
  uint64_t time_ns = 0;  // no earlier than any event before it, and later than those of its own thread
  int32_t pid = 0;
  int32_t tid = 0;
  trace::AddressSpaceId space = 0;
  uint32_t schema = 0;
  ByteView record;
};

class Timeline {
 public:
  // If watermarks hold back more than this, events are let go without waiting for the slowest thread.
  static constexpr size_t kMaxHeldBytes = size_t{256} << 20;

  explicit Timeline(std::function<void(const Event&)> visit, size_t max_held_bytes = kMaxHeldBytes)
      : visit_(std::move(visit)), max_held_bytes_(max_held_bytes) {}

  void start(const trace::Run& run) { clock_.start(run.start, run.ticks_per_ns); }
  void add(const trace::Events& events);
  void advance(const trace::Watermark& watermark);
  // Does so at once, however lately the last watermark came.
  void advance_now(const trace::Watermark& watermark);
  // Lets all events go. `end` is a clock sample from after them, if there is one.
  void finish(std::optional<ClockSample> end);

  // Whether an event came after later ones had been let go for lack of room.
  [[nodiscard]] bool lost_order() const { return lost_order_; }

 private:
  struct Batch {
    trace::AddressSpaceId space = 0;
    Bytes records;
    size_t offset = 0;
  };
  // A thread's own order is kept whatever its ticks say. No queue or batch is empty.
  using Thread = std::pair<int32_t, int32_t>;
  using Threads = std::map<Thread, std::deque<Batch>>;

  static trace::RecordFrame next_frame(const Threads::value_type& thread);
  void release(uint64_t until_ticks, size_t bytes_to_keep);
  void release_next(Threads::value_type& thread);
  uint64_t next_time_ns(Thread thread, uint64_t ticks);

  std::function<void(const Event&)> visit_;
  size_t max_held_bytes_;
  TickClock clock_;
  trace::WatermarkFilter watermarks_;
  Threads threads_;
  size_t held_bytes_ = 0;
  uint64_t latest_ns_ = 0;
  Thread latest_thread_{-1, -1};
  std::vector<Thread> others_at_latest_;  // that have an event at that time too
  uint64_t released_ticks_ = 0;
  uint64_t forced_ticks_ = 0;
  bool lost_order_ = false;
};

}  // namespace weft::analysis

// The slowest timed calls of a trace, and where the time of each went. It takes two passes over the trace.
#pragma once

#include <functional>

#include "analysis/activity.h"
#include "analysis/longest.h"
#include "trace/file.h"

namespace weft::analysis {

enum class TimeUse : uint8_t { cpu, system_call, blocked, runnable, unknown };

struct TimePart {
  TimeUse use = TimeUse::unknown;
  std::string where;  // the system call, or the reason
  std::string waker;
  ThreadId waking_thread;
  uint64_t times = 0;
  uint64_t duration_ns = 0;
};

struct CalleeTime {
  std::string name;
  uint64_t calls = 0;
  uint64_t duration_ns = 0;
};

// Its parts add up to its duration, and so do its callees with `self_ns`. Both have the longest first.
struct SlowCall {
  ThreadId thread;
  SpanKind kind = SpanKind::call;
  std::string name;
  std::string values;            // of the event that ended it, as the caller wrote them
  uint64_t nested_begin_ns = 0;  // as Span::begin_ns
  uint64_t end_ns = 0;
  uint64_t end_ticks = 0;
  uint64_t duration_ns = 0;
  std::vector<TimePart> parts;
  std::vector<CalleeTime> callees;
  uint64_t self_ns = 0;
  bool callees_are_approximate = false;

  [[nodiscard]] uint64_t begin_ns() const { return end_ns - duration_ns; }
  [[nodiscard]] uint64_t earliest_ns() const { return std::min(begin_ns(), nested_begin_ns); }
};

// The first pass. System calls count only in a trace that has no other timed calls.
class SlowCallFinder {
 public:
  using ValueWriter = std::function<std::string(const Occurrence&)>;

  SlowCallFinder(size_t count, ValueWriter write_values)
      : calls_(count), system_calls_(count), write_values_(std::move(write_values)) {}

  void consider(const Span& span, const Occurrence& closing, const ActivityReader& reader);
  std::vector<SlowCall> take();

 private:
  Longest<SlowCall> calls_;
  Longest<SlowCall> system_calls_;
  ValueWriter write_values_;
};

// The second pass.
Result<void> split_slow_calls(std::span<SlowCall> calls, const trace::Replayer& replay);

}  // namespace weft::analysis

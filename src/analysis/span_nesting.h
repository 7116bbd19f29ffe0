// Decides which of a thread's earlier spans and instants lie inside a span that has just ended.
#pragma once

#include <cstdint>
#include <deque>

namespace weft::analysis {

class SpanNesting {
 public:
  struct Times {
    uint64_t begin_ns = 0;
    uint64_t end_ns = 0;
    uint64_t begin_ticks = 0;
    uint64_t end_ticks = 0;
    // A probe measured it, so its ticks say exactly what came first, and `begin_ns` is only an estimate.
    bool is_measured_in_ticks = false;
  };

  void add_instant(uint64_t time_ns, uint64_t ticks) { keep({time_ns, time_ns, ticks}); }
  // Returns a time to draw it from: after all that precedes it, and before all that is inside it.
  uint64_t add_span(const Times& span);

 private:
  struct Extent {
    uint64_t begin_ns;
    uint64_t end_ns;
    uint64_t middle_ticks;
  };

  void keep(const Extent& extent);

  std::deque<Extent> outermost_;  // the latest of those that are inside no other yet
};

}  // namespace weft::analysis

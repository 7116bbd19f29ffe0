// Pairs the two records of each span, as events come in the order of time.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/timeline.h"

namespace weft::analysis {

constexpr bool is_of_span(trace::SchemaKind kind) {
  return kind == trace::SchemaKind::span_begin || kind == trace::SchemaKind::span_end;
}

class SpanTracker {
 public:
  struct Place {
    size_t depth = 0;                     // how many spans of its thread are around the event
    std::optional<uint64_t> duration_ns;  // of a span that ends here, if its begin is in the trace
  };

  Place follow(const trace::Schema& schema, const Event& event);

 private:
  using Thread = std::pair<int32_t, int32_t>;
  using Key = std::tuple<int32_t, uint32_t, uint64_t>;  // the process, the probe, the span's address
  struct Begin {
    uint64_t time_ns = 0;
    uint64_t word = 0;  // see trace::kSpanField
  };

  Place begin(const Event& event, uint32_t probe, uint64_t word);
  Place end(const Event& event, uint32_t probe, uint64_t word);
  size_t leave(Thread thread, uint64_t address);
  void note_gap(const Event& event);

  // A coroutine's span may end on another thread, or before one that began later. So times are kept apart
  // from the nesting.
  std::map<Key, Begin> begins_;
  std::map<Thread, std::vector<uint64_t>> nestings_;
  std::map<Thread, uint64_t> last_gaps_;
};

}  // namespace weft::analysis

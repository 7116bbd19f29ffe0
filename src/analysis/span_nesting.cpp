#include "analysis/span_nesting.h"

#include <algorithm>
#include <numeric>

namespace weft::analysis {
namespace {

constexpr size_t kMostOutermost = 1024;
// A caller begins a little before its first callee, which must leave room for that.
constexpr uint64_t kRoomForCallersNs = 8;

}  // namespace

void SpanNesting::keep(const Extent& extent) {
  if (outermost_.size() == kMostOutermost) outermost_.pop_front();
  outermost_.push_back(extent);
}

// Going by the middle allows for the error of a kernel event's time, and for fibers that overlap.
uint64_t SpanNesting::add_span(const Times& span) {
  uint64_t latest_begin = span.end_ns;
  for (; !outermost_.empty(); outermost_.pop_back()) {
    const Extent& inner = outermost_.back();
    if (span.is_measured_in_ticks ? inner.middle_ticks < span.begin_ticks
                                  : std::midpoint(inner.begin_ns, inner.end_ns) < span.begin_ns)
      break;
    latest_begin = inner.begin_ns - std::min<uint64_t>(inner.begin_ns, 1);
  }
  uint64_t begin = std::min(span.begin_ns, latest_begin);
  if (!outermost_.empty()) {
    const uint64_t free_from = outermost_.back().end_ns;
    begin = std::max({begin, free_from, std::min(free_from + kRoomForCallersNs, latest_begin)});
  }
  keep({begin, span.end_ns, std::midpoint(span.begin_ticks, span.end_ticks)});
  return begin;
}

}  // namespace weft::analysis

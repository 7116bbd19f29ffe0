#include "analysis/spans.h"

#include <algorithm>

#include "analysis/field_value.h"

namespace weft::analysis {
namespace {

// Spans that a longjmp has left never end.
constexpr size_t kMostOpenSpans = 1 << 18;
constexpr size_t kDeepestSpan = 1024;

uint64_t span_word(const trace::Schema& schema, ByteView record) {
  if (schema.fields.empty()) return 0;
  return read_at<uint64_t>(read_slot(schema.fields.back().slot, record).bytes, 0).value_or(0);
}

uint64_t address_of_span(uint64_t word) { return word & ((uint64_t{1} << trace::kSpanLossShift) - 1); }

}  // namespace

SpanTracker::Place SpanTracker::follow(const trace::Schema& schema, const Event& event) {
  if (schema.kind == trace::SchemaKind::span_begin)
    return begin(event, schema.probe, span_word(schema, event.record));
  if (schema.kind == trace::SchemaKind::span_end)
    return end(event, schema.probe, span_word(schema, event.record));
  if (schema.kind == trace::SchemaKind::mark && schema.name == "overwritten") note_gap(event);
  if (nestings_.empty() || schema.kind == trace::SchemaKind::mark) return {};
  const auto nesting = nestings_.find({event.pid, event.tid});
  return {nesting != nestings_.end() ? nesting->second.size() : 0};
}

SpanTracker::Place SpanTracker::begin(const Event& event, uint32_t probe, uint64_t word) {
  const uint64_t address = address_of_span(word);
  if (std::max({begins_.size(), nestings_.size(), last_gaps_.size()}) >= kMostOpenSpans) *this = {};
  begins_[{event.pid, probe, address}] = {event.time_ns, word};
  const size_t depth = leave({event.pid, event.tid}, address);
  if (depth < kDeepestSpan) nestings_[{event.pid, event.tid}].push_back(address);
  return {depth};
}

SpanTracker::Place SpanTracker::end(const Event& event, uint32_t probe, uint64_t word) {
  const uint64_t address = address_of_span(word);
  Place place{leave({event.pid, event.tid}, address)};
  const auto begun = begins_.extract({event.pid, probe, address});
  // Where events are missing, that span may have ended and another have begun at its address.
  if (!begun || begun.mapped().word != word) return place;
  const auto gap = last_gaps_.find({event.pid, event.tid});
  if (gap == last_gaps_.end() || gap->second <= begun.mapped().time_ns)
    place.duration_ns = event.time_ns - begun.mapped().time_ns;
  return place;
}

// Closes the span, if it is open, and those inside it. Returns how many stay open.
size_t SpanTracker::leave(Thread thread, uint64_t address) {
  const auto nesting = nestings_.find(thread);
  if (nesting == nestings_.end()) return 0;
  std::vector<uint64_t>& open = nesting->second;
  open.erase(std::ranges::find(open, address), open.end());
  const size_t depth = open.size();
  if (depth == 0) nestings_.erase(nesting);
  return depth;
}

void SpanTracker::note_gap(const Event& event) {
  if (begins_.empty()) return;
  if (last_gaps_.size() >= kMostOpenSpans) *this = {};
  nestings_.erase({event.pid, event.tid});
  last_gaps_[{event.pid, event.tid}] = event.time_ns;
}

}  // namespace weft::analysis

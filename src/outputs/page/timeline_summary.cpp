#include "outputs/page/timeline_summary.h"

#include <bit>

#include "outputs/occurrences.h"

namespace weft::outputs {
namespace {

constexpr size_t kMostLanes = 128;
constexpr size_t kMostDrawnSpans = 30'000;
constexpr size_t kMostDrawnStates = 30'000;
constexpr size_t kMostDrawnInstants = 20'000;
constexpr size_t kMostDrawnMarks = 5'000;
constexpr size_t kLongestDrawnText = 400;
constexpr size_t kSlowCallsOnPage = 50;

std::string drawn_values(const analysis::Occurrence* occurrence) {
  const std::string text = occurrence != nullptr ? values_of(*occurrence, Format::text) : "";
  const bool is_whole =
      text.size() <= kLongestDrawnText || occurrence->schema.kind == trace::SchemaKind::mark;
  return is_whole ? text : text.substr(0, kLongestDrawnText) + "...";
}

// The page shows them as they are.
std::string values_as_json_text(const analysis::Occurrence& it) {
  JsonWriter json;
  json.value(values_of(it, Format::text));
  return json.take();
}

}  // namespace

TimelineSummary::TimelineSummary(OnInstant on_instant)
    : on_instant_(std::move(on_instant)),
      slow_calls_(kSlowCallsOnPage, values_as_json_text),
      spans_(kMostDrawnSpans),
      states_(kMostDrawnStates) {}

uint64_t TimelineSummary::elapsed(uint64_t time_ns) const {
  return time_ns - std::min(time_ns, reader_.run().start.nanoseconds);
}

uint64_t TimelineSummary::into_window(uint64_t time_ns) const {
  return elapsed(time_ns) - std::min(elapsed(time_ns), reader_.run().from_ns);
}

std::optional<size_t> TimelineSummary::lane_of(analysis::ThreadId thread) {
  if (lanes_.empty() || lanes_[last_lane_].thread != thread) {
    if (lanes_.size() == kMostLanes && !lane_numbers_.contains(thread)) return std::nullopt;
    last_lane_ = lane_numbers_.try_emplace(thread, lanes_.size()).first->second;
    if (last_lane_ == lanes_.size()) lanes_.push_back({thread});
  }
  return last_lane_;
}

// The trace's length is not known yet, so the bins widen as it goes on.
void TimelineSummary::make_room_for(uint64_t offset_ns) {
  for (; offset_ns >> bin_shift_ >= kBins; bin_shift_++) {
    for (Lane& lane : lanes_) {
      for (Bins& bins : lane.bins) {
        for (size_t bin = 0; bin < kBins; bin++)
          bins[bin] = bin < kBins / 2 ? bins[2 * bin] + bins[2 * bin + 1] : 0;
      }
    }
  }
}

void TimelineSummary::count_event(size_t lane, uint64_t time_ns) {
  const uint64_t offset = into_window(time_ns);
  make_room_for(offset);
  lanes_[lane].bins[0][offset >> bin_shift_]++;
}

void TimelineSummary::on_span(const analysis::Span& span, const analysis::Occurrence* closing) {
  if (closing != nullptr) {
    slow_calls_.consider(span, *closing, reader_);
    const uint64_t key = uint64_t{span.name} << 8 | static_cast<uint8_t>(span.kind);
    if (last_durations_ == nullptr || last_durations_->first != key)
      last_durations_ = &*durations_.try_emplace(key).first;
    Durations& durations = last_durations_->second;
    durations.total_ns += span.duration_ns;
    durations.max_ns = std::max(durations.max_ns, span.duration_ns);
    durations.buckets[1 + static_cast<size_t>(std::bit_width(span.duration_ns))]++;
  }
  const std::optional<size_t> lane = lane_of(span.thread);
  if (!lane) return void(events_without_lane_++);
  count_event(*lane, span.end_ns);
  if (!spans_.wants(span.duration_ns)) return;
  row_.tuple(*lane, static_cast<int>(span.kind), span.name, elapsed(span.begin_ns), elapsed(span.end_ns),
             drawn_values(closing));
  spans_.add({span.duration_ns, row_.take()});
}

void TimelineSummary::keep(size_t lane, const analysis::Stretch& stretch) {
  if (!states_.wants(stretch.end_ns - stretch.begin_ns)) return;
  const bool is_in_call = stretch.state == analysis::RunState::blocked && stretch.system_call != 0;
  row_.tuple(lane, static_cast<int>(stretch.state), is_in_call ? stretch.system_call : stretch.reason,
             elapsed(stretch.begin_ns), elapsed(stretch.end_ns), stretch.waker.name,
             stretch.waker.thread.tid);
  states_.add({stretch.end_ns - stretch.begin_ns, row_.take()});
}

void TimelineSummary::on_stretch(const analysis::Stretch& stretch) {
  const std::optional<size_t> lane = reader_.knows_scheduling() ? lane_of(stretch.thread) : std::nullopt;
  if (!lane) return;
  const uint64_t end = into_window(stretch.end_ns);
  make_room_for(end);
  for (uint64_t from = into_window(stretch.begin_ns); from < end;) {
    const uint64_t part =
        std::min(end - from, (uint64_t{1} << bin_shift_) - from % (uint64_t{1} << bin_shift_));
    lanes_[*lane].bins[1 + static_cast<size_t>(stretch.state)][from >> bin_shift_] += part;
    from += part;
  }
  std::optional<analysis::Stretch>& running = lanes_[*lane].running;
  const bool runs = stretch.state == analysis::RunState::running;
  if (runs && running && running->end_ns == stretch.begin_ns) return void(running->end_ns = stretch.end_ns);
  if (running) keep(*lane, *std::exchange(running, std::nullopt));
  runs ? void(running = stretch) : keep(*lane, stretch);
}

void TimelineSummary::on_instant(analysis::NameId name, const analysis::Occurrence& occurrence) {
  const uint64_t time = occurrence.event.time_ns;
  on_instant_(occurrence, elapsed(time));
  const std::optional<size_t> lane = lane_of(occurrence.thread());
  if (!lane) return void(events_without_lane_++);
  const auto json = [&](int kind) {
    row_.tuple(*lane, kind, name, elapsed(time), drawn_values(&occurrence));
    return row_.take();
  };
  if (occurrence.schema.kind == trace::SchemaKind::mark && marks_.size() < kMostDrawnMarks)
    return marks_.push_back(json(2));
  count_event(*lane, time);
  if ((instant_count_++ & (instant_stride_ - 1)) != 0) return;
  instants_.push_back(json(occurrence.schema.probe != 0 ? 0 : 1));
  if (instants_.size() < kMostDrawnInstants) return;
  for (size_t index = 1; index < kMostDrawnInstants / 2; index++)
    instants_[index] = std::move(instants_[2 * index]);
  instants_.resize(kMostDrawnInstants / 2);
  instant_stride_ *= 2;
}

void TimelineSummary::write(JsonWriter& json) {
  for (size_t lane = 0; lane < lanes_.size(); lane++) {
    if (lanes_[lane].running) keep(lane, *lanes_[lane].running);
  }
  instants_.insert(instants_.end(), marks_.begin(), marks_.end());
  const uint64_t end = elapsed(reader_.end_ns());
  json.open_object();
  json.member("begin", std::min(reader_.run().from_ns, end))
      .member("end", end)
      .member("events", reader_.event_count());
  json.member("has_states", reader_.knows_scheduling()).member("names", reader_.names());
  json.member("bin_ns", uint64_t{1} << bin_shift_).key("lanes").objects(lanes_, [&](const Lane& lane) {
    json.member("pid", lane.thread.pid).member("tid", lane.thread.tid).member("bins", lane.bins);
    json.member("name", reader_.name_of(lane.thread));
  });
  json.key("spans").list(spans_.take(), [&](const Drawn& it) { json.raw(it.json); });
  json.key("states").list(states_.take(), [&](const Drawn& it) { json.raw(it.json); });
  json.key("instants").list(instants_, [&](const std::string& it) { json.raw(it); });
  json.key("durations").objects(durations_, [&](const auto& entry) {
    const auto& [key, it] = entry;
    json.member("name", key >> 8)
        .member("kind", key & 0xff)
        .member("total_ns", it.total_ns)
        .member("max_ns", it.max_ns);
    json.member("buckets", std::vector(it.buckets.begin(), it.buckets.end()));
  });
  json.member("shortest_span", spans_.is_cut() ? spans_.shortest_ns() + 1 : 0);
  json.member("shortest_state", states_.is_cut() ? states_.shortest_ns() + 1 : 0);
  json.member("instant_stride", instant_stride_).member("events_without_lane", events_without_lane_);
  json.close_object();
}

}  // namespace weft::outputs

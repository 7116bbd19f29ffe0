#include "outputs/page/timeline_summary.h"

#include <fmt/format.h>

#include <bit>

#include "outputs/escape.h"
#include "outputs/occurrences.h"

namespace weft::outputs {
namespace {

constexpr size_t kMostLanes = 128;
constexpr size_t kMostDrawnSpans = 30'000;
constexpr size_t kMostDrawnWaits = 15'000;
constexpr size_t kMostDrawnInstants = 20'000;
constexpr size_t kMostDrawnMarks = 5'000;
constexpr size_t kLongestDrawnText = 400;
constexpr size_t kSlowCallsOnPage = 50;

std::string drawn_values(const analysis::Occurrence* occurrence) {
  const std::string text = occurrence != nullptr ? values_of(*occurrence, Format::text) : "";
  return json_string(text.size() > kLongestDrawnText ? text.substr(0, kLongestDrawnText) + "..." : text);
}

template <typename Things, typename Text>
std::string json_list(const Things& things, Text text) {
  std::string list;
  for (const auto& thing : things) list.append(list.empty() ? "" : ",").append(std::invoke(text, thing));
  return "[" + list + "]";
}

}  // namespace

TimelineSummary::TimelineSummary()
    : slow_calls_(kSlowCallsOnPage,
                  [](const analysis::Occurrence& it) { return values_of(it, Format::json); }),
      spans_(kMostDrawnSpans),
      waits_(kMostDrawnWaits) {}

uint64_t TimelineSummary::elapsed(uint64_t time_ns) const {
  return time_ns - std::min(time_ns, reader_.run().start.nanoseconds);
}

std::optional<size_t> TimelineSummary::lane_of(analysis::ThreadId thread, uint64_t begin_ns,
                                               uint64_t end_ns) {
  if (lanes_.empty() || lanes_[last_lane_].thread != thread) {
    if (lanes_.size() == kMostLanes && !lane_numbers_.contains(thread)) return std::nullopt;
    last_lane_ = lane_numbers_.try_emplace(thread, lanes_.size()).first->second;
    if (last_lane_ == lanes_.size()) lanes_.push_back({thread});
  }
  Lane& lane = lanes_[last_lane_];
  lane.first_ns = std::min(lane.first_ns, elapsed(begin_ns));
  lane.last_ns = std::max(lane.last_ns, elapsed(end_ns));
  return last_lane_;
}

// The trace's length is not known yet, so the bins widen as it goes on.
void TimelineSummary::count_event(size_t lane, uint64_t time_ns) {
  for (; elapsed(time_ns) >> bin_shift_ >= kBins; bin_shift_++) {
    for (Lane& each : lanes_) {
      for (size_t bin = 0; bin < kBins; bin++)
        each.bins[bin] = bin < kBins / 2 ? each.bins[2 * bin] + each.bins[2 * bin + 1] : 0;
    }
  }
  lanes_[lane].bins[elapsed(time_ns) >> bin_shift_]++;
  lanes_[lane].events++;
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
  const std::optional<size_t> lane = lane_of(span.thread, span.begin_ns, span.end_ns);
  if (!lane) return void(events_without_lane_++);
  count_event(*lane, span.end_ns);
  if (!spans_.wants(span.duration_ns)) return;
  spans_.add(
      {span.duration_ns, fmt::format("[{},{},{},{},{},{}]", *lane, static_cast<int>(span.kind), span.name,
                                     elapsed(span.begin_ns), elapsed(span.end_ns), drawn_values(closing))});
}

void TimelineSummary::on_stretch(const analysis::Stretch& stretch) {
  const std::optional<size_t> lane = lane_of(stretch.thread, stretch.begin_ns, stretch.end_ns);
  const uint64_t duration = stretch.end_ns - stretch.begin_ns;
  if (!lane || stretch.state == analysis::RunState::running || !waits_.wants(duration)) return;
  const bool is_blocked = stretch.state == analysis::RunState::blocked;
  waits_.add(
      {duration, fmt::format("[{},{},{},{},{},{},{}]", *lane, is_blocked ? 1 : 0,
                             is_blocked && stretch.system_call != 0 ? stretch.system_call : stretch.reason,
                             elapsed(stretch.begin_ns), elapsed(stretch.end_ns), stretch.waker.name,
                             stretch.waker.thread.tid)});
}

void TimelineSummary::on_instant(analysis::NameId name, const analysis::Occurrence& occurrence) {
  const uint64_t time = occurrence.event.time_ns;
  const std::optional<size_t> lane = lane_of(occurrence.thread(), time, time);
  if (!lane) return void(events_without_lane_++);
  const auto json = [&](int kind) {
    return fmt::format("[{},{},{},{},{}]", *lane, kind, name, elapsed(time), drawn_values(&occurrence));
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

std::string TimelineSummary::lanes_as_json() const {
  return json_list(lanes_, [](const Lane& lane) {
    return fmt::format(R"({{"pid":{},"tid":{},"first":{},"last":{},"events":{},"bins":[{}]}})",
                       lane.thread.pid, lane.thread.tid, lane.first_ns, lane.last_ns, lane.events,
                       fmt::join(lane.bins, ","));
  });
}

std::string TimelineSummary::durations_as_json() const {
  return json_list(durations_, [](const auto& entry) {
    const auto& [key, it] = entry;
    return fmt::format(
        R"({{"name":{},"kind":{},"total_ns":{},"max_ns":{},"buckets":[{}]}})", key >> 8, key & 0xff,
        it.total_ns, it.max_ns,
        fmt::join(std::span(it.buckets).subspan(1, 1 + static_cast<size_t>(std::bit_width(it.max_ns))), ","));
  });
}

std::string TimelineSummary::take_json() {
  const std::string spans = json_list(spans_.take(), &Drawn::json);
  const std::string waits = json_list(waits_.take(), &Drawn::json);
  instants_.insert(instants_.end(), marks_.begin(), marks_.end());
  return fmt::format(
      R"({{"length":{},"events":{},"has_states":{},"names":{},"lanes":{},"bin_ns":{},"spans":{},"waits":{},)"
      R"("instants":{},"durations":{},"shortest_span":{},"shortest_wait":{},"instant_stride":{},"events_without_lane":{}}})",
      elapsed(reader_.end_ns()), reader_.event_count(), reader_.knows_scheduling(),
      json_list(reader_.names(), json_string), lanes_as_json(), uint64_t{1} << bin_shift_, spans, waits,
      json_list(instants_, std::identity()), durations_as_json(),
      spans_.is_cut() ? spans_.shortest_ns() + 1 : 0, waits_.is_cut() ? waits_.shortest_ns() + 1 : 0,
      instant_stride_, events_without_lane_);
}

}  // namespace weft::outputs

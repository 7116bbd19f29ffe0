// Lays a trace's activity out on Perfetto's tracks.
#include "outputs/perfetto.h"

#include <fmt/format.h>

#include "analysis/span_rows.h"
#include "outputs/escape.h"
#include "outputs/occurrences.h"
#include "outputs/perfetto_packets.h"
#include "outputs/perfetto_stacks.h"
#include "trace/sample.h"

namespace weft::outputs {
namespace {

class PerfettoWriter final : public trace::Sink, analysis::ActivityObserver {
 public:
  explicit PerfettoWriter(std::function<Result<Descriptor>()> open) : packets_(std::move(open)) {}

  Result<void> accept(const trace::Item& item) override {
    WEFT_TRY(reader_.accept(item));
    return packets_.status();
  }

  Result<void> finish() override {
    WEFT_TRY(reader_.finish());
    for (auto& [id, thread] : threads_) write_state(thread);
    write_names();
    write_totals();
    packets_.flush();
    return packets_.status();
  }

 private:
  using Message = PerfettoPackets::Message;
  using TrackId = PerfettoPackets::TrackId;
  using Type = PerfettoPackets::EventType;

  static constexpr size_t kMostCounterTracks = 64;

  struct ThreadTracks {
    TrackId own = 0;
    TrackId states = 0;
    TrackId samples = 0;
    std::optional<analysis::Stretch> state;  // it may still grow
    uint64_t wake_flow = 0;                  // ends at `state`
    std::string sampled_name;
  };

  struct KeyedTracks {
    analysis::SpanRows rows;
    std::vector<TrackId> tracks;
  };

  TrackId process_track(int32_t pid) {
    TrackId& track = processes_[pid];
    if (track == 0) packets_.describe_process(track = packets_.new_track(), pid, {});
    return track;
  }

  ThreadTracks& tracks_of(analysis::ThreadId id) {
    ThreadTracks& tracks = threads_[id];
    if (tracks.own != 0) return tracks;
    const TrackId process = id.pid != 0 ? process_track(id.pid) : 0;
    tracks.own = id.tid != 0 ? packets_.new_track() : packets_.add_track(process, "recording");
    if (id.tid != 0) packets_.describe_thread(tracks.own, id.pid, id.tid, "");
    return tracks;
  }

  // A thread goes by its last name, and a process that is not the target by its main thread's.
  void write_names() {
    const auto name_of = [&](analysis::ThreadId id) {
      const auto found = threads_.find(id);
      const bool is_sampled = found != threads_.end() && !found->second.sampled_name.empty();
      return is_sampled ? found->second.sampled_name : reader_.name_of(id);
    };
    for (const auto& [id, tracks] : threads_) {
      if (id.tid != 0) packets_.describe_thread(tracks.own, id.pid, id.tid, name_of(id));
    }
    for (const auto& [pid, track] : processes_) {
      const std::string name = name_of({pid, pid});
      if (pid == reader_.run().pid || !name.empty())
        packets_.describe_process(track, pid,
                                  pid == reader_.run().pid ? reader_.run().command : std::vector{name});
    }
  }

  uint64_t interned(analysis::NameId name) {
    for (; names_written_ < reader_.names().size(); names_written_++)
      packets_.intern_name(names_written_ + 1, reader_.names()[names_written_]);
    return name + 1;
  }

  static std::optional<double> number_in(const analysis::FieldValue& value) {
    const trace::Type& type = *value.field().type;
    if (value.slot().is_missing() || value.presence(value.whole()) != analysis::Presence::present)
      return std::nullopt;
    if (type.kind == trace::TypeKind::integer && type.size <= sizeof(uint64_t)) {
      const auto bits = static_cast<uint64_t>(value.integer(value.whole()));
      return type.is_signed ? static_cast<double>(static_cast<int64_t>(bits)) : static_cast<double>(bits);
    }
    const auto floating =
        type.kind == trace::TypeKind::floating ? value.floating(value.whole()) : std::nullopt;
    if (!floating) return std::nullopt;
    return std::visit([](auto number) { return static_cast<double>(number); }, *floating);
  }

  void annotate(Message& event, const analysis::Occurrence& occurrence) {
    const auto add_text = [&](std::string_view name, std::string_view text) {
      PerfettoPackets::annotate(event, name, text);
    };
    const auto add_field = [&](const analysis::FieldValue& value) {
      const trace::Field& field = value.field();
      const std::optional<double> number = number_in(value);
      if (number && field.type->kind == trace::TypeKind::floating)
        return PerfettoPackets::annotate(event, field.name, *number);
      if (number)
        return PerfettoPackets::annotate(event, field.name, value.integer(value.whole()),
                                         field.type->is_signed);
      text_.clear();
      append_text_value(text_, value, {occurrence.symbols, occurrence.event.space});
      add_text(field.name, text_);
    };
    visit_values(occurrence, {std::ref(add_field), std::ref(add_text)});
  }

  // Each number that a probe collects is also a graph.
  void write_counters(analysis::NameId name, const analysis::Occurrence& it) {
    if (it.schema.kind != trace::SchemaKind::probe_event) return;
    for (size_t index = 0; index < it.schema.fields.size(); index++) {
      const trace::Field& field = it.schema.fields[index];
      if (field.name == "$duration") continue;  // the slice shows it
      const std::optional<double> number = number_in({field, it.event.record});
      auto track = counters_.find({it.event.pid, name, index});
      if (!number || (track == counters_.end() && counters_.size() == kMostCounterTracks)) continue;
      if (track == counters_.end()) {
        const TrackId id =
            packets_.add_track(process_track(it.event.pid), reader_.name(name) + ": " + field.name, true);
        track = counters_.try_emplace({it.event.pid, name, index}, id).first;
      }
      packets_.add_event(track->second, Type::counter, it.event.time_ns,
                         [&](Message& event) { PerfettoPackets::set_counter(event, *number); });
    }
  }

  // By more than the error of the clocks, as where fibers' calls overlap.
  static bool is_drawn_at_another_length(const analysis::Span& span) {
    const auto [shorter, longer] = std::minmax({span.end_ns - span.begin_ns, span.duration_ns});
    return longer - shorter > 1000 + longer / 1000;
  }

  // Perfetto shows a process's tracks of one name as one.
  TrackId track_of_keyed(const analysis::Span& span) {
    KeyedTracks& keyed = keyed_[{span.thread.pid, span.name}];
    const size_t row = keyed.rows.place(span.begin_ns, span.end_ns);
    if (row == keyed.tracks.size())
      keyed.tracks.push_back(packets_.add_track(process_track(span.thread.pid), reader_.name(span.name)));
    return keyed.tracks[row];
  }

  void on_span(const analysis::Span& span, const analysis::Occurrence* closing) override {
    static constexpr std::array<std::string_view, 4> kCategories = {"call", "syscall", "interrupt", "span"};
    const TrackId track =
        span.kind == analysis::SpanKind::keyed ? track_of_keyed(span) : tracks_of(span.thread).own;
    const uint64_t name = interned(span.name);
    packets_.add_event(track, Type::slice_begin, span.begin_ns, [&](Message& event) {
      PerfettoPackets::set_name(event, name, kCategories.at(static_cast<size_t>(span.kind)));
      if (closing != nullptr) annotate(event, *closing);
      if (is_drawn_at_another_length(span))
        PerfettoPackets::annotate(event, "true_duration_ns", span.duration_ns, false);
    });
    packets_.add_event(track, Type::slice_end, span.end_ns, [](Message&) {});
    if (closing != nullptr) write_counters(span.name, *closing);
  }

  void write_sample(const analysis::Occurrence& it) {
    ThreadTracks& tracks = tracks_of(it.thread());
    if (tracks.samples == 0) tracks.samples = packets_.add_track(tracks.own, "samples");
    const auto bytes_in = [&](trace::SampleField field) {
      return analysis::read_slot(it.schema.fields[field].slot, it.event.record).bytes;
    };
    const ByteView stack = bytes_in(trace::kSampleStack);
    tracks.sampled_name = ByteReader(bytes_in(trace::kSampleThread)).c_string();
    sampled_weight_ += read_at<uint64_t>(bytes_in(trace::kSampleWeight), 0).value_or(0);
    packets_.add_sample(it.event.time_ns, it.event.pid, it.event.tid,
                        stacks_.intern(it.symbols, it.event.space, stack), sampled_weight_);
    const trace::Symbol* symbol = it.symbols.find(it.event.space, read_at<uint64_t>(stack, 0).value_or(0));
    packets_.add_event(tracks.samples, Type::instant, it.event.time_ns, [&](Message& event) {
      PerfettoPackets::set_name(event, symbol != nullptr ? symbol->functions.front() : "[unknown]", "sample");
      annotate(event, it);
    });
  }

  void on_instant(analysis::NameId name, const analysis::Occurrence& it) override {
    const trace::SchemaKind kind = it.schema.kind;
    if (kind == trace::SchemaKind::sample && it.schema.fields.size() >= trace::kSampleFieldCount)
      return write_sample(it);
    const std::string_view category = kind == trace::SchemaKind::mark ? "mark"
                                      : it.schema.probe != 0          ? "probe"
                                                                      : "kernel";
    const TrackId track = tracks_of(it.thread()).own;
    const uint64_t id = interned(name);
    packets_.add_event(track, Type::instant, it.event.time_ns, [&](Message& event) {
      PerfettoPackets::set_name(event, id, category);
      annotate(event, it);
    });
    write_counters(name, it);
  }

  void write_state(ThreadTracks& tracks) {
    static constexpr std::array<std::string_view, 3> kStates = {"running", "runnable", "blocked"};
    if (!tracks.state) return;
    const analysis::Stretch stretch = *std::exchange(tracks.state, std::nullopt);
    if (tracks.states == 0) tracks.states = packets_.add_track(tracks.own, "state");
    packets_.add_event(tracks.states, Type::slice_begin, stretch.begin_ns, [&](Message& event) {
      PerfettoPackets::set_name(event, kStates.at(static_cast<size_t>(stretch.state)), "sched");
      if (tracks.wake_flow != 0) PerfettoPackets::add_flow(event, std::exchange(tracks.wake_flow, 0), true);
      const bool is_in_call = stretch.state == analysis::RunState::blocked && stretch.system_call != 0;
      if (is_in_call) PerfettoPackets::annotate(event, "in", reader_.name(stretch.system_call));
      if (stretch.reason != 0) PerfettoPackets::annotate(event, "reason", reader_.name(stretch.reason));
      if (stretch.waker.name != 0)
        PerfettoPackets::annotate(event, "woken_by", escape_for_terminal(reader_.name(stretch.waker.name)));
    });
    packets_.add_event(tracks.states, Type::slice_end, stretch.end_ns, [](Message&) {});
    if (stretch.waker.thread.tid == 0) return;
    tracks.wake_flow = ++last_flow_;
    packets_.add_event(
        tracks_of(stretch.waker.thread).own, Type::instant, stretch.end_ns - 1, [&](Message& event) {
          PerfettoPackets::set_name(event, fmt::format("wakes {}", stretch.thread.tid), "sched");
          PerfettoPackets::add_flow(event, last_flow_, false);
        });
  }

  void on_stretch(const analysis::Stretch& stretch) override {
    if (!reader_.knows_scheduling()) return;
    ThreadTracks& tracks = tracks_of(stretch.thread);
    const bool runs_on = tracks.state && tracks.state->state == analysis::RunState::running &&
                         stretch.state == analysis::RunState::running &&
                         tracks.state->end_ns == stretch.begin_ns;
    if (runs_on) {
      tracks.state->end_ns = stretch.end_ns;
      return;
    }
    write_state(tracks);
    tracks.state = stretch;
  }

  void write_totals() {
    if (const uint64_t lost = reader_.lost()) {
      packets_.add_event(tracks_of({}).own, Type::instant, reader_.end_ns(), [&](Message& event) {
        PerfettoPackets::set_name(event, "lost in all", "mark");
        PerfettoPackets::annotate(event, "events", lost, false);
      });
    }
    for (const auto& table : reader_.tables()) {
      const auto measure =
          std::ranges::find_if(table->columns, [](const trace::Column& it) { return !it.measure.empty(); });
      if (measure == table->columns.end() || !table->stacks->stacks.empty()) continue;
      for (const trace::Row& row : table->rows) {
        const trace::Cell& cell = row[static_cast<size_t>(measure - table->columns.begin())];
        if (cell.is_empty()) continue;
        packets_.add_event(
            packets_.add_track(0, row[0].text(), true), Type::counter, reader_.end_ns(),
            [&](Message& event) { PerfettoPackets::set_counter(event, static_cast<double>(cell.number())); });
      }
    }
  }

  PerfettoPackets packets_;
  PerfettoStacks stacks_{packets_};
  uint64_t sampled_weight_ = 0;
  analysis::ActivityReader reader_{*this};
  std::map<int32_t, TrackId> processes_;
  std::map<analysis::ThreadId, ThreadTracks> threads_;
  std::map<std::tuple<int32_t, analysis::NameId, size_t>, TrackId> counters_;
  std::map<std::pair<int32_t, analysis::NameId>, KeyedTracks> keyed_;
  size_t names_written_ = 0;
  uint64_t last_flow_ = 0;
  std::string text_;
};

}  // namespace

std::unique_ptr<trace::Sink> make_perfetto_writer(std::function<Result<Descriptor>()> open) {
  return std::make_unique<PerfettoWriter>(std::move(open));
}

}  // namespace weft::outputs

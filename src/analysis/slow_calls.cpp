#include "analysis/slow_calls.h"

#include <algorithm>
#include <list>
#include <numeric>

namespace weft::analysis {
namespace {

// Of all calls together.
constexpr size_t kMostPendingCallees = 1 << 21;

// A duration was converted with a first estimate of the clock's rate.
uint64_t clock_error_ns(const SlowCall& call) { return call.duration_ns / 1000 + 2000; }

// Adds up the spans inside a call that are inside no other. That is known of none until the call has ended.
class CalleeTally {
 public:
  explicit CalleeTally(size_t most_pending) : most_pending_(most_pending) {}

  void add(const Span& span) {
    while (!pending_.empty() && pending_.back().first_ns >= span.begin_ns) pending_.pop_back();
    if (pending_.empty()) {
      std::erase_if(folded_, [&](const auto& entry) { return entry.second.first_ns >= span.begin_ns; });
      for (const auto& [name, calls] : folded_) is_approximate_ |= calls.last_ns >= span.begin_ns;
    }
    pending_.push_back({span.name, 1, span.end_ns - span.begin_ns, span.begin_ns, span.begin_ns});
    if (pending_.size() > most_pending_) fold(most_pending_ / 2);
  }

  void report(SlowCall& call, const ActivityReader& reader) {
    fold(pending_.size());
    call.self_ns = call.duration_ns;
    for (const auto& [name, calls] : folded_) {
      call.callees.push_back({reader.name(name), calls.count, std::min(calls.duration_ns, call.self_ns)});
      call.self_ns -= call.callees.back().duration_ns;
    }
    std::ranges::stable_sort(call.callees, std::greater(), &CalleeTime::duration_ns);
    call.callees_are_approximate = is_approximate_;
  }

 private:
  struct Calls {
    NameId name;
    uint64_t count;
    uint64_t duration_ns;
    uint64_t first_ns;
    uint64_t last_ns;
  };

  void fold(size_t count) {
    for (; count > 0; count--, pending_.pop_front()) {
      const Calls& call = pending_.front();
      Calls& total = folded_.try_emplace(call.name, Calls{call.name, 0, 0, call.first_ns, 0}).first->second;
      total.count++;
      total.duration_ns += call.duration_ns;
      total.last_ns = call.last_ns;
    }
  }

  size_t most_pending_;
  std::deque<Calls> pending_;
  std::map<NameId, Calls> folded_;
  bool is_approximate_ = false;
};

class CallSplit {
 public:
  CallSplit(SlowCall& call, size_t most_pending) : call_(&call), callees_(most_pending) {}

  [[nodiscard]] const SlowCall& call() const { return *call_; }

  void add(const Span& span) {
    if (span.kind == SpanKind::call && std::midpoint(span.begin_ns, span.end_ns) > call_->nested_begin_ns &&
        span.duration_ns <= call_->duration_ns)
      callees_.add(span);
  }

  // The thread ran when the call began, so any other state that is its own began later.
  void add(const Stretch& stretch, bool is_held) {
    const uint64_t begin = std::max({stretch.begin_ns, call_->begin_ns(), known_from_ns_});
    const uint64_t end = std::min(stretch.end_ns, call_->end_ns);
    const bool is_plain = stretch.state == RunState::running && stretch.system_call == 0;
    if (is_plain || begin >= end || stretch.begin_ns + clock_error_ns(*call_) < call_->begin_ns()) return;
    const bool tells_reason = stretch.state == RunState::runnable || stretch.system_call == 0 || is_held;
    auto& [times, duration] =
        parts_[{stretch.state, tells_reason ? stretch.reason : stretch.system_call, stretch.waker}];
    times += stretch.state != RunState::running || stretch.enters_system_call ? 1 : 0;
    duration += end - begin;
  }

  void forget_before(uint64_t time_ns) {
    if (time_ns <= call_->begin_ns()) return;
    known_from_ns_ = time_ns;
    parts_.clear();
  }

  void report(const ActivityReader& reader) {
    uint64_t rest = call_->duration_ns;
    const auto add_part = [&](TimePart part) {
      rest -= part.duration_ns = std::min(part.duration_ns, rest);
      if (part.duration_ns != 0) call_->parts.push_back(std::move(part));
    };
    if (known_from_ns_ != 0)
      add_part({.where = "overwritten", .duration_ns = known_from_ns_ - call_->begin_ns()});
    for (const auto& [key, total] : parts_) {
      const auto& [state, where, waker] = key;
      const TimeUse off_cpu = state == RunState::blocked ? TimeUse::blocked : TimeUse::runnable;
      add_part({state == RunState::running ? TimeUse::system_call : off_cpu, reader.name(where),
                reader.name(waker.name), waker.thread, total.first, total.second});
    }
    if (call_->kind == SpanKind::system_call) add_part({TimeUse::system_call, call_->name, "", {}, 1, rest});
    add_part({.use = reader.knows_scheduling() ? TimeUse::cpu : TimeUse::unknown, .duration_ns = rest});
    std::ranges::stable_sort(call_->parts, std::greater(), &TimePart::duration_ns);
    callees_.report(*call_, reader);
  }

 private:
  SlowCall* call_;
  CalleeTally callees_;
  std::map<std::tuple<RunState, NameId, Waker>, std::pair<uint64_t, uint64_t>> parts_;
  uint64_t known_from_ns_ = 0;
};

// Passes on only the events near the calls, which makes the second pass a quick one.
class CallSplitter final : public trace::Sink, ActivityObserver {
 public:
  explicit CallSplitter(std::span<SlowCall> calls) {
    for (SlowCall& call : calls) {
      if (call.kind != SpanKind::keyed) {
        threads_[call.thread].waiting.emplace_back(call, kMostPendingCallees / calls.size());
        continue;
      }
      call.parts = {{.where = "a span with a key belongs to no one thread", .duration_ns = call.duration_ns}};
      call.self_ns = call.duration_ns;
    }
    for (auto& [id, thread] : threads_) {
      thread.waiting.sort([](const CallSplit& left, const CallSplit& right) {
        return left.call().earliest_ns() < right.call().earliest_ns();
      });
    }
  }

  Result<void> accept(const trace::Item& item) override {
    const auto* events = std::get_if<trace::Events>(&item);
    return events == nullptr || is_near_a_call(*events) ? reader_.accept(item) : Result<void>();
  }

  Result<void> finish() override {
    WEFT_TRY(reader_.finish());
    for (auto& [id, thread] : threads_) {
      for (std::list<CallSplit>* splits : {&thread.waiting, &thread.open, &thread.ended}) {
        for (CallSplit& split : *splits) split.report(reader_);
      }
    }
    return {};
  }

 private:
  struct ThreadSplits {
    std::list<CallSplit> waiting;
    std::list<CallSplit> open;
    std::list<CallSplit> ended;
  };

  [[nodiscard]] bool is_near_a_call(const trace::Events& events) const {
    const auto thread = threads_.find({events.pid, events.tid});
    if (thread == threads_.end()) return false;
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      first = std::min(first, frame->ticks);
      last = std::max(last, frame->ticks);
      rest = rest.subspan(frame->size);
    }
    const auto overlaps = [&](const CallSplit& split) {
      const SlowCall& call = split.call();
      const double ticks =
          static_cast<double>(call.duration_ns + clock_error_ns(call)) * reader_.run().ticks_per_ns;
      return first <= call.end_ticks &&
             static_cast<double>(call.end_ticks - std::min(last, call.end_ticks)) <= ticks;
    };
    return std::ranges::any_of(thread->second.waiting, overlaps) ||
           std::ranges::any_of(thread->second.open, overlaps);
  }

  // The calls that what lasts from `begin_ns` to now may be part of.
  std::list<CallSplit>& calls_at(ThreadId id, uint64_t begin_ns, uint64_t now_ns) {
    ThreadSplits& thread = threads_[id];
    while (!thread.waiting.empty() && thread.waiting.front().call().earliest_ns() <= now_ns)
      thread.open.splice(thread.open.end(), thread.waiting, thread.waiting.begin());
    for (auto split = thread.open.begin(); split != thread.open.end();) {
      const auto next = std::next(split);
      if (split->call().end_ns < begin_ns) thread.ended.splice(thread.ended.end(), thread.open, split);
      split = next;
    }
    return thread.open;
  }

  void on_span(const Span& span, const Occurrence* closing) override {
    for (CallSplit& split : calls_at(span.thread, span.begin_ns, span.end_ns)) {
      // Without the other threads' events, its time can be a few nanoseconds earlier than in the first pass.
      const SlowCall& call = split.call();
      const bool is_itself = closing != nullptr &&
                             trace::frame_of(closing->event.record).ticks == call.end_ticks &&
                             reader_.name(span.name) == call.name;
      if (span.end_ns < call.end_ns && !is_itself) split.add(span);
    }
  }

  void on_stretch(const Stretch& stretch) override {
    for (CallSplit& split : calls_at(stretch.thread, stretch.begin_ns, stretch.end_ns))
      split.add(stretch, reader_.name(stretch.reason) == "traced");
  }

  void on_instant(NameId /*name*/, const Occurrence& it) override {
    if (it.schema.kind != trace::SchemaKind::mark || it.schema.name != "history_begins") return;
    for (CallSplit& split : calls_at(it.thread(), it.event.time_ns, it.event.time_ns))
      split.forget_before(it.event.time_ns);
  }

  std::map<ThreadId, ThreadSplits> threads_;
  ActivityReader reader_{*this};
};

}  // namespace

void SlowCallFinder::consider(const Span& span, const Occurrence& closing, const ActivityReader& reader) {
  Longest<SlowCall>& longest = span.kind == SpanKind::system_call ? system_calls_ : calls_;
  if (span.kind == SpanKind::interrupt || !longest.wants(span.duration_ns)) return;
  longest.add({span.thread, span.kind, reader.name(span.name), write_values_(closing), span.begin_ns,
               span.end_ns, trace::frame_of(closing.event.record).ticks, span.duration_ns});
}

std::vector<SlowCall> SlowCallFinder::take() {
  std::vector<SlowCall> calls = calls_.take();
  return calls.empty() ? system_calls_.take() : calls;
}

Result<void> split_slow_calls(std::span<SlowCall> calls, const trace::Replayer& replay) {
  if (calls.empty()) return {};
  CallSplitter splitter(calls);
  WEFT_TRY(replay(splitter));
  return {};
}

}  // namespace weft::analysis

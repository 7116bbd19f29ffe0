#include "features/calls/thread_totals.h"

#include <ranges>
#include <unordered_set>

#include "layout/slot_layout.h"

namespace weft::calls {
namespace {

using layout::CallArea;
using recording::ThreadArea;
using Arc = layout::ArcCounters;

// Reads what a running thread may be changing, word by word.
void add_arcs_to(Tally& tally, const ThreadArea& thread, size_t heap, uint64_t ticks) {
  const auto elapsed = [clock = ticks - thread.held_ticks](ByteView arc, size_t offset) {
    const auto stopwatch = layout::load_shared<uint64_t>(arc, offset);
    const uint64_t reading = static_cast<layout::Stopwatch>(stopwatch) < 0 ? stopwatch + clock : stopwatch;
    return static_cast<layout::Stopwatch>(reading) < 0 ? 0 : reading;
  };
  static_assert(layout::kMaxCalledFunctions <= layout::kMaxArcs);
  for (const auto& entries : thread.slot.entries_of(thread.place + heap, layout::kMaxArcs * sizeof(Arc))) {
    for (ByteView arc = entries.bytes; arc.size() >= sizeof(Arc); arc = arc.subspan(sizeof(Arc))) {
      const auto caller = layout::load_shared<uint32_t>(arc, offsetof(Arc, caller));
      const auto calls = layout::load_shared<uint64_t>(arc, offsetof(Arc, calls));
      const uint64_t self = elapsed(arc, offsetof(Arc, self));
      if (caller == layout::kCallerNotKept && calls == 0 && self == 0) continue;
      tally.add(caller, layout::load_shared<uint32_t>(arc, offsetof(Arc, callee)),
                {calls, self, elapsed(arc, offsetof(Arc, total))});
    }
  }
}

void add_thread_to(Tally& tally, const ThreadArea& thread, uint64_t ticks) {
  const auto word = [&](size_t offset) { return layout::load_shared<uint64_t>(thread.area, offset); };
  add_arcs_to(tally, thread, offsetof(CallArea, state.arcs.heap), ticks);
  add_arcs_to(tally, thread, offsetof(CallArea, state.callees.heap), ticks);
  tally.lost += word(offsetof(CallArea, arcs) + layout::kDiscardedArc + offsetof(Arc, calls));
  // A call that got no frame also returns without one.
  const uint64_t too_deep = word(offsetof(CallArea, state.too_deep));
  const uint64_t unseen = word(offsetof(CallArea, state.entry_not_seen));
  tally.doubts.too_deep += too_deep;
  tally.doubts.entry_not_seen += unseen - std::min(unseen, too_deep);
  tally.doubts.unwound += word(offsetof(CallArea, state.unwound));
  tally.doubts.cut_at_tail_call += word(offsetof(CallArea, state.cut_at_tail_call));
}

}  // namespace

void ThreadTotals::add_process(uint64_t start_ticks, std::map<int32_t, OpenCalls> waiting_threads) {
  const std::scoped_lock lock(mutex_);
  time_.note_process_start(start_ticks);
  for (auto& thread : waiting_threads) waiting_[thread.first] = {start_ticks, std::move(thread.second)};
}

uint64_t ThreadTotals::start_of_open_calls(uint64_t process_start, uint64_t now) {
  const std::scoped_lock lock(mutex_);
  return now - time_.between(process_start, now);
}

void ThreadTotals::end_thread(const ThreadArea& thread, uint64_t ticks) {
  const std::scoped_lock lock(mutex_);
  add_thread_to(ended_, thread, ticks);
  add_if_still_waiting(ended_waiting_, thread, ticks);
  waiting_.erase(thread.tid);
}

void ThreadTotals::reset(Threads live) {
  const std::scoped_lock lock(mutex_);
  periods_.reset(so_far(live));
  ended_waiting_ = {};
  time_.reset(read_ticks());
}

void ThreadTotals::set_paused(bool paused, Threads live) {
  const std::scoped_lock lock(mutex_);
  periods_.set_paused(paused, so_far(live));
  time_.set_paused(paused, read_ticks());
}

Tally ThreadTotals::counted(Threads live) {
  const std::scoped_lock lock(mutex_);
  Tally tally = periods_.counted(so_far(live));
  tally.add(ended_waiting_);
  for (const ThreadArea& thread : live) add_if_still_waiting(tally, thread, read_ticks());
  return tally;
}

Tally ThreadTotals::so_far(Threads live) const {
  Tally tally = ended_;
  for (const ThreadArea& thread : live) add_thread_to(tally, thread, read_ticks());
  return tally;
}

void ThreadTotals::add_if_still_waiting(Tally& tally, const ThreadArea& thread, uint64_t ticks) const {
  const auto found = waiting_.find(thread.tid);
  if (found == waiting_.end() ||
      layout::load_shared<uint32_t>(thread.area, offsetof(CallArea, state.top)) != 0)
    return;
  const auto& [process_start, calls] = found->second;
  const uint64_t elapsed = time_.between(process_start, ticks);
  std::unordered_set<uint32_t> outer;
  uint32_t caller = layout::kNoCaller;
  for (const layout::SeedFrame& call : std::views::reverse(calls)) {
    const auto function = static_cast<uint32_t>(call.function);
    tally.add(std::exchange(caller, function), function,
              {0, &call == calls.data() ? elapsed : 0, outer.insert(function).second ? elapsed : 0});
  }
}

}  // namespace weft::calls

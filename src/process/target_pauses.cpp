// How a target's threads are stopped, so that those with work to do wait as little as can be.
#include <algorithm>

#include "base/clock.h"
#include "process/target.h"

namespace weft::process {
namespace {

// A thread in an uninterruptible sleep cannot be stopped, and the others must not wait long for it.
constexpr uint64_t kStopTimeoutNs = 3'000'000'000;
// That many can be stopped at once within a millisecond or two.
constexpr size_t kFewThreads = 48;
constexpr size_t kThreadsAtATime = 16;
constexpr uint64_t kRestBetweenPausesNs = 1'000'000;
constexpr uint64_t kPatienceForOneNs = 2'000'000;

}  // namespace

void Target::collect_from_each_thread() {
  for (const auto& [tid, thread] : threads_) {
    if (thread.state != Thread::State::stopped) host_.waiter.collect_from(tid);
  }
}

// For work that takes long while the threads run.
void Target::handle_waiting_events() {
  host_.waiter.note_child_signal(0);
  if (!host_.waiter.collect_signalled()) collect_from_each_thread();
  for (size_t left = host_.waiter.queued(); left > 0; left--) {
    const auto event = host_.waiter.take([&](const Event& candidate) { return owns(candidate.known_as()); });
    if (!event) break;
    handle(*event);
  }
  if (installation_ && !has_ended_) claim_waiters();
}

void Target::rest_between_pauses() {
  for (const uint64_t end = monotonic_ns() + kRestBetweenPausesNs;
       handle_next_stop(0, end) && monotonic_ns() < end;) {
  }
}

// Returns false if it has not stopped by the deadline.
bool Target::handle_next_stop(pid_t tid, uint64_t deadline_ns) {
  const auto event =
      host_.waiter.wait([&](const Event& candidate) { return owns(candidate.known_as()); }, deadline_ns, tid);
  if (event) handle(*event);
  return event.has_value();
}

// Each goes on at once. One that is slow to stop does so later.
void Target::stop_in_turn(std::span<const pid_t> tids) {
  const auto is_awaited = [&](pid_t tid) {
    const auto found = threads_.find(tid);
    return found != threads_.end() && found->second.state == Thread::State::running &&
           (found->second.is_interrupted() || found->second.is_going_back_to_sleep());
  };
  for (; !tids.empty(); handle_waiting_events()) {
    const std::span<const pid_t> some = tids.first(std::min(tids.size(), kThreadsAtATime));
    tids = tids.subspan(some.size());
    for (const pid_t tid : some) {
      if (owns(tid) && threads_.at(tid).state == Thread::State::running) threads_.at(tid).interrupt();
    }
    const uint64_t deadline = monotonic_ns() + kPatienceForOneNs;
    for (const pid_t tid : some) {
      while (is_awaited(tid) && monotonic_ns() < deadline && handle_next_stop(tid, deadline)) {
      }
    }
  }
}

// Among many threads most are asleep. Each of those is woken once, and watched from then on.
void Target::find_sleepers() {
  if (stopping_ || std::exchange(finding_sleepers_, true)) return;
  std::vector<pid_t> unwatched;
  for (const auto& [tid, thread] : threads_) {
    if (thread.state == Thread::State::running && !thread.sleeps_watched()) unwatched.push_back(tid);
  }
  if (unwatched.size() > kFewThreads) stop_in_turn(unwatched);
  for (size_t count = 0; const pid_t tid : sleepers_.unexamined()) {
    sleepers_.examine(
        tid, space_.memory,
        installation_ ? std::span(installation_->shared().mappings()) : std::span<const RuntimeRange>());
    if (++count % kFewThreads == 0) handle_waiting_events();
  }
  finding_sleepers_ = false;
}

Result<void> Target::stop_awake(const FindDisturbed& find_disturbed) {
  if (debugger_) return stop_all();
  find_sleepers();
  const std::set<RuntimeAddress> disturbed =
      find_disturbed ? find_disturbed(sleepers_.places()) : std::set<RuntimeAddress>();
  // Those that are asleep first, so that the others run meanwhile.
  WEFT_TRY(stop_those([&](const Thread& thread) {
    return thread.sleeps_watched() && !sleepers_.can_stay_asleep(thread, disturbed);
  }));
  WEFT_TRY(stop_those([&](const Thread& thread) { return !sleepers_.can_stay_asleep(thread, disturbed); }));
  // Remote calls need one.
  const auto is_own_and = [&](Thread::State state) {
    return
        [this, state](const auto& entry) { return entry.second.pid == pid_ && entry.second.state == state; };
  };
  if (std::ranges::any_of(threads_, is_own_and(Thread::State::stopped))) return {};
  const auto spare = std::ranges::find_if(threads_, is_own_and(Thread::State::running));
  const pid_t chosen = spare != threads_.end() ? spare->first : 0;
  return stop_those([&](const Thread& thread) {
    return thread.tid == chosen || !sleepers_.can_stay_asleep(thread, disturbed);
  });
}

Result<void> Target::stop_all() {
  return stop_those([](const Thread&) { return true; });
}

Result<void> Target::stop_those(const std::function<bool(const Thread&)>& must_stop) {
  stopping_ = true;
  std::vector<pid_t> awaited;
  const auto find_running = [&] {
    for (auto& [tid, thread] : threads_) {
      if (thread.state != Thread::State::running || !must_stop(thread)) continue;
      thread.interrupt();
      awaited.push_back(tid);
    }
  };
  const uint64_t deadline = monotonic_ns() + kStopTimeoutNs;
  for (find_running(); !awaited.empty(); find_running()) {
    for (const pid_t tid : std::exchange(awaited, {})) {
      while (owns(tid) && threads_.at(tid).state == Thread::State::running) {
        if (handle_next_stop(tid, deadline)) continue;
        straggler_ = tid;
        return error("target.will_not_stop", {{"tid", tid}});
      }
    }
  }
  if (threads_.empty() || has_ended_) return error("target.ended", {{"pid", pid_}});
  return {};
}

void Target::resume_all() {
  stopping_ = false;
  // Those that go back to sleep can wait.
  for (const bool sleeps : {false, true}) {
    for (auto& [tid, thread] : threads_) {
      if (thread.state == Thread::State::stopped && thread.is_restarting() == sleeps) carry_on(thread);
    }
  }
}

}  // namespace weft::process

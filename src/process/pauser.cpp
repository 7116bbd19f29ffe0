#include "process/pauser.h"

#include <algorithm>

#include "base/clock.h"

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

Pauser::FindDisturbed Pauser::disturbed_by(const layout::Plan& plan) const {
  return [&](const auto& places) { return tracee_.installation->places_disturbed_by(plan, places); };
}

void Pauser::note_event(pid_t tid) {
  if (straggler_ == tid) straggler_.reset();
  sleepers_.forget(tid);
}

void Pauser::collect_from_each_thread() {
  for (const auto& [tid, thread] : tracee_.threads) {
    if (thread.state != Thread::State::stopped) tracee_.host.waiter.collect_from(tid);
  }
}

// For work that takes long while the threads run.
void Pauser::handle_waiting_events() {
  tracee_.host.waiter.note_child_signal(0);
  if (!tracee_.host.waiter.collect_signalled()) collect_from_each_thread();
  for (size_t left = tracee_.host.waiter.queued(); left > 0; left--) {
    const auto event =
        tracee_.host.waiter.take([&](const Event& candidate) { return tracee_.owns(candidate.known_as()); });
    if (!event) break;
    handler_.handle(*event);
  }
  if (tracee_.installation && !tracee_.has_ended) holds_.claim_waiters();
}

void Pauser::rest_between_pauses() {
  for (const uint64_t end = monotonic_ns() + kRestBetweenPausesNs;
       handle_next_stop(0, end) && monotonic_ns() < end;) {
  }
}

// Returns false if it has not stopped by the deadline.
bool Pauser::handle_next_stop(pid_t tid, uint64_t deadline_ns) {
  const auto event = tracee_.host.waiter.wait(
      [&](const Event& candidate) { return tracee_.owns(candidate.known_as()); }, deadline_ns, tid);
  if (event) handler_.handle(*event);
  return event.has_value();
}

void Pauser::stop_in_turn(std::span<const pid_t> tids) {
  const auto is_awaited = [&](pid_t tid) {
    const auto found = tracee_.threads.find(tid);
    return found != tracee_.threads.end() && found->second.state == Thread::State::running &&
           (found->second.is_interrupted() || found->second.is_going_back_to_sleep());
  };
  for (; !tids.empty(); handle_waiting_events()) {
    const std::span<const pid_t> some = tids.first(std::min(tids.size(), kThreadsAtATime));
    tids = tids.subspan(some.size());
    for (const pid_t tid : some) {
      if (tracee_.owns(tid) && tracee_.threads.at(tid).state == Thread::State::running)
        tracee_.threads.at(tid).interrupt();
    }
    const uint64_t deadline = monotonic_ns() + kPatienceForOneNs;
    for (const pid_t tid : some) {
      while (is_awaited(tid) && monotonic_ns() < deadline && handle_next_stop(tid, deadline)) {
      }
    }
  }
}

// Among many threads most are asleep. Each of those is woken once, and watched from then on.
void Pauser::find_sleepers() {
  if (is_pausing_ || std::exchange(finding_sleepers_, true)) return;
  std::vector<pid_t> unwatched;
  for (const auto& [tid, thread] : tracee_.threads) {
    if (thread.state == Thread::State::running && !thread.sleeps_watched()) unwatched.push_back(tid);
  }
  if (unwatched.size() > kFewThreads) stop_in_turn(unwatched);
  for (size_t count = 0; const pid_t tid : sleepers_.unexamined()) {
    sleepers_.examine(
        tid, tracee_.space.memory,
        tracee_.installation ? std::span(tracee_.shared().mappings()) : std::span<const RuntimeRange>());
    if (++count % kFewThreads == 0) handle_waiting_events();
  }
  finding_sleepers_ = false;
}

Result<void> Pauser::stop_awake(const FindDisturbed& find_disturbed) {
  if (tracee_.is_debugged()) return stop_all();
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
    return [this, state](const auto& entry) {
      return entry.second.pid == tracee_.pid && entry.second.state == state;
    };
  };
  if (std::ranges::any_of(tracee_.threads, is_own_and(Thread::State::stopped))) return {};
  const auto spare = std::ranges::find_if(tracee_.threads, is_own_and(Thread::State::running));
  const pid_t chosen = spare != tracee_.threads.end() ? spare->first : 0;
  return stop_those([&](const Thread& thread) {
    return thread.tid == chosen || !sleepers_.can_stay_asleep(thread, disturbed);
  });
}

Result<void> Pauser::stop_all() {
  return stop_those([](const Thread&) { return true; });
}

Result<void> Pauser::stop_those(const std::function<bool(const Thread&)>& must_stop) {
  is_pausing_ = true;
  std::vector<pid_t> awaited;
  const auto find_running = [&] {
    for (auto& [tid, thread] : tracee_.threads) {
      if (thread.state != Thread::State::running || !must_stop(thread)) continue;
      thread.interrupt();
      awaited.push_back(tid);
    }
  };
  const uint64_t deadline = monotonic_ns() + kStopTimeoutNs;
  for (find_running(); !awaited.empty(); find_running()) {
    for (const pid_t tid : std::exchange(awaited, {})) {
      while (tracee_.owns(tid) && tracee_.threads.at(tid).state == Thread::State::running) {
        if (handle_next_stop(tid, deadline)) continue;
        straggler_ = tid;
        return error("target.will_not_stop", {{"tid", tid}});
      }
    }
  }
  if (tracee_.threads.empty() || tracee_.has_ended) return error("target.ended", {{"pid", tracee_.pid}});
  return {};
}

void Pauser::resume_all() {
  is_pausing_ = false;
  // Those that go back to sleep can wait.
  for (const bool sleeps : {false, true}) {
    for (auto& [tid, thread] : tracee_.threads) {
      if (thread.state == Thread::State::stopped && thread.is_restarting() == sleeps)
        handler_.carry_on(thread);
    }
  }
}

}  // namespace weft::process

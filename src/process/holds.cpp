#include "process/holds.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace weft::process {
namespace {

constexpr uint64_t kRingPollNs = 100'000;
// Threads ask in bursts, so the keeper looks for them more often after one has.
constexpr uint64_t kShortestWaiterPollNs = 50'000;
constexpr uint64_t kLongestWaiterPollNs = 4'000'000;
constexpr uint64_t kQuietTimeInPolls = 8;
// A thread spins for room no longer than this.
constexpr uint64_t kRingWaiterPollNs = 1'000'000;
// The target can overwrite the time at which a wait began.
constexpr double kLongestBelievedWaitNs = 60e9;
// After this long, the keeper looks whether the front end is stopped, and if so waits for it no more.
constexpr uint64_t kPatienceNs = 250'000'000;

}  // namespace

void Holds::attend_to(Thread& thread, const layout::Body& body, bool has_waited) {
  SharedMemory& shared = tracee_.shared();
  layout::ThreadState& state = shared.state(*thread.slot);
  const uint8_t attention = std::exchange(state.attention, 0);
  state.wait = layout::Wait::none;
  if ((attention & ~layout::kKeeperWaits) == 0) return;
  thread.waits_since_ticks = has_waited ? std::min(state.waits_since_ticks, read_ticks()) : read_ticks();
  const double ns_per_tick = std::ldexp(static_cast<double>(shared.header().ns_per_tick), -32);
  thread.note_pause_of_at_least(static_cast<uint64_t>(std::min(
      static_cast<double>(read_ticks() - thread.waits_since_ticks) * ns_per_tick, kLongestBelievedWaitNs)));
  if ((attention & ~(layout::kKeeperWaits | layout::kRingFull)) != 0) last_asked_ns_ = monotonic_ns();
  state.sleeps_at_once = thread.is_real_time() ? 1 : 0;

  Held request{tracee_.id, thread.tid, (attention & layout::kLibrariesChanged) != 0};
  if ((attention & layout::kReturnSiteWanted) != 0) {
    thread.set_pc(body.entry);
    request.wanted_return_site = RuntimeAddress(state.wanted_return_site);
  }
  if ((attention & layout::kInstrumentAsked) != 0) {
    thread.set_pc(body.entry);
    request.asking_slot = thread.slot;
  }
  if ((attention & layout::kNameWanted) != 0) {
    thread.set_pc(body.entry);
    shared.tell_name(*thread.slot, thread.tid);
  }
  if ((attention & layout::kStopWanted) != 0) {
    const std::optional<CodeMap::DetourPoint> place = tracee_.code().place_at(body.entry);
    const RuntimeAddress site = place ? place->position->point.address : RuntimeAddress();
    if (!tracee_.ending) tracee_.ending = TargetEnded{tracee_.id, TargetEnded::Cause::stop_wanted, site};
    hold(thread, Thread::Hold::for_detach);
  } else if (shared.header().unattended != 0) {
    missed_libraries_ |= request.libraries_changed;
  } else if (request.libraries_changed || request.wanted_return_site || request.asking_slot) {
    hold(thread, Thread::Hold::for_front_end);
    tracee_.ask_front_end(request);
  }
  if (thread.hold != Thread::Hold::none) return;
  if ((attention & layout::kRingFull) != 0 && must_wait_for_ring(thread))
    return hold(thread, Thread::Hold::for_ring);
  state.held_ticks += read_ticks() - thread.waits_since_ticks;
}

bool Holds::must_wait_for_ring(const Thread& thread) const {
  return tracee_.settings.wait_when_full && thread.slot && !thread.muted &&
         !tracee_.shared().ring_has_room(*thread.slot);
}

void Holds::hold(Thread& thread, Thread::Hold reason) {
  thread.hold = reason;
  thread.held_since_ns = monotonic_ns();
  held_.insert(thread.tid);
}

void Holds::release(Thread& thread) {
  if (must_wait_for_ring(thread)) return hold(thread, Thread::Hold::for_ring);
  thread.hold = Thread::Hold::none;
  if (thread.slot) tracee_.shared().state(*thread.slot).held_ticks += read_ticks() - thread.waits_since_ticks;
  held_.erase(thread.tid);
  handler_.carry_on(thread);
}

uint64_t Holds::claim_waiters() {
  SharedMemory& shared = tracee_.shared();
  const uint64_t now = monotonic_ns();
  if (now < next_waiter_poll_ns_) return next_waiter_poll_ns_ - now;
  if (std::atomic_ref(shared.header().has_waiters).exchange(0) != 0) {
    for (auto& [tid, thread] : tracee_.threads) {
      if (!thread.slot || thread.state != Thread::State::running) continue;
      auto seen = layout::Wait::announced;
      std::atomic_ref(shared.state(*thread.slot).wait).compare_exchange_strong(seen, layout::Wait::claimed);
      if (seen != layout::Wait::none) thread.interrupt();
    }
  }
  shared.follow_clock();
  tracee_.installation->review_loads(tracee_.space.memory);
  const uint64_t delay =
      std::clamp((now - last_asked_ns_) / kQuietTimeInPolls, kShortestWaiterPollNs,
                 tracee_.settings.wait_when_full ? kRingWaiterPollNs : kLongestWaiterPollNs);
  next_waiter_poll_ns_ = now + delay;
  return delay;
}

void Holds::answer(pid_t tid) {
  if (tracee_.host.unanswered_heirs.erase(tracee_.id) == 0 && tracee_.unanswered != 0) tracee_.unanswered--;
  const auto found = tracee_.threads.find(tid);
  if (found != tracee_.threads.end() && found->second.hold == Thread::Hold::for_front_end)
    release(found->second);
  expect_questions();
}

std::optional<uint64_t> Holds::review(const std::function<bool()>& front_end_is_stopped) {
  if (tracee_.has_ended) return std::nullopt;
  std::optional<uint64_t> next;
  if (tracee_.installation) next = claim_waiters();
  for (const pid_t tid : std::vector(held_.begin(), held_.end())) {
    Thread& thread = tracee_.threads.at(tid);
    if (thread.hold == Thread::Hold::for_ring) release(thread);
    const bool has_waited_long = monotonic_ns() - thread.held_since_ns > kPatienceNs;
    if (thread.hold == Thread::Hold::for_front_end && has_waited_long && front_end_is_stopped()) {
      if (!tracee_.has_hooks) {
        tracee_.give_up(error("target.front_end_stopped"));
        return 0;
      }
      if (std::exchange(tracee_.shared().header().unattended, 1) == 0) {
        tracee_.report(Notice{error("target.front_end_stopped")});
      }
      release(thread);
    }
    const bool needs_room = thread.hold == Thread::Hold::for_ring;
    if (thread.hold != Thread::Hold::none) next = sooner(next, needs_room ? kRingPollNs : kPatienceNs);
  }

  if (tracee_.installation && tracee_.shared().header().unattended != 0) {
    if (front_end_is_stopped()) {
      next = sooner(next, kPatienceNs);
    } else {
      tracee_.shared().header().unattended = 0;
      if (std::exchange(missed_libraries_, false)) tracee_.ask_front_end(Held{tracee_.id, 0, true});
    }
  }
  return next;
}

}  // namespace weft::process

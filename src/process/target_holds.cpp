// Threads that wait for room in their ring or for the front end.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/clock.h"
#include "process/target.h"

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

void Target::attend_to(Thread& thread, const layout::Body& body, bool has_waited) {
  SharedMemory& shared = installation_->shared();
  layout::ThreadState& state = shared.state(*thread.slot);
  const uint8_t attention = std::exchange(state.attention, 0);
  state.wait = layout::Wait::none;
  if ((attention & ~layout::kKeeperWaits) == 0) return;
  thread.waits_since_ticks = has_waited ? std::min(state.waits_since_ticks, read_ticks()) : read_ticks();
  const double ns_per_tick = std::ldexp(static_cast<double>(shared.header().ns_per_tick), -32);
  thread.add_to_pause(static_cast<uint64_t>(std::min(
      static_cast<double>(read_ticks() - thread.waits_since_ticks) * ns_per_tick, kLongestBelievedWaitNs)));
  if ((attention & ~(layout::kKeeperWaits | layout::kRingFull)) != 0) last_asked_ns_ = monotonic_ns();
  state.wait_style = wait_style_for(thread);

  Held request{id_, thread.tid, (attention & layout::kLibrariesChanged) != 0};
  if ((attention & layout::kReturnSiteWanted) != 0) {
    thread.set_pc(body.entry);
    request.wanted_return_site = RuntimeAddress(state.wanted_return_site);
  }
  if ((attention & layout::kInstrumentAsked) != 0) {
    thread.set_pc(body.entry);
    request.asking_slot = thread.slot;
  }
  if ((attention & layout::kStopWanted) != 0) {
    const std::optional<CodeMap::DetourPoint> place = installation_->code().place_at(body.entry);
    const RuntimeAddress site = place ? place->position->point.address : RuntimeAddress();
    if (!ending_) ending_ = TargetEnded{id_, TargetEnded::Cause::stop_wanted, site};
    hold(thread, Thread::Hold::for_detach);
  } else if (shared.header().unattended != 0) {
    missed_libraries_ |= request.libraries_changed;
  } else if (request.libraries_changed || request.wanted_return_site || request.asking_slot) {
    hold(thread, Thread::Hold::for_front_end);
    ask_front_end(request);
  }
  if (thread.hold != Thread::Hold::none) return;
  if ((attention & layout::kRingFull) != 0 && must_wait_for_ring(thread))
    return hold(thread, Thread::Hold::for_ring);
  state.held_ticks += read_ticks() - thread.waits_since_ticks;
}

layout::WaitStyle Target::wait_style_for(const Thread& thread) const {
  if (thread.is_real_time()) return layout::WaitStyle::sleep;
  return has_unknown_filter_ ? layout::WaitStyle::spin : layout::WaitStyle::spin_then_sleep;
}

bool Target::must_wait_for_ring(const Thread& thread) const {
  return waits_when_full_ && thread.slot && !thread.muted &&
         !installation_->shared().ring_has_room(*thread.slot);
}

void Target::hold(Thread& thread, Thread::Hold reason) {
  thread.hold = reason;
  thread.held_since_ns = monotonic_ns();
  held_.insert(thread.tid);
}

void Target::release(Thread& thread) {
  if (must_wait_for_ring(thread)) return hold(thread, Thread::Hold::for_ring);
  thread.hold = Thread::Hold::none;
  if (thread.slot)
    installation_->shared().state(*thread.slot).held_ticks += read_ticks() - thread.waits_since_ticks;
  held_.erase(thread.tid);
  carry_on(thread);
}

// Returns how soon to call it again.
uint64_t Target::claim_waiters() {
  SharedMemory& shared = installation_->shared();
  const uint64_t now = monotonic_ns();
  if (now < next_waiter_poll_ns_) return next_waiter_poll_ns_ - now;
  if (std::atomic_ref(shared.header().has_waiters).exchange(0) != 0) {
    for (auto& [tid, thread] : threads_) {
      if (!thread.slot || thread.state != Thread::State::running) continue;
      auto seen = layout::Wait::announced;
      std::atomic_ref(shared.state(*thread.slot).wait).compare_exchange_strong(seen, layout::Wait::claimed);
      if (seen != layout::Wait::none) thread.interrupt();
    }
  }
  load_watch_.review(*installation_, space_.memory);
  const uint64_t delay = std::clamp((now - last_asked_ns_) / kQuietTimeInPolls, kShortestWaiterPollNs,
                                    waits_when_full_ ? kRingWaiterPollNs : kLongestWaiterPollNs);
  next_waiter_poll_ns_ = now + delay;
  return delay;
}

void Target::ask_front_end(const Report& question) {
  unanswered_++;
  host_.report(question);
}

void Target::answer(pid_t tid) {
  if (host_.unanswered_heirs.erase(id_) == 0 && unanswered_ != 0) unanswered_--;
  const auto found = threads_.find(tid);
  if (found != threads_.end() && found->second.hold == Thread::Hold::for_front_end) release(found->second);
  last_asked_ns_ = next_waiter_poll_ns_ = monotonic_ns();
}

std::optional<uint64_t> Target::review_holds(const std::function<bool()>& front_end_is_stopped) {
  if (has_ended_) return std::nullopt;
  std::optional<uint64_t> next;
  const auto again_in = [&](uint64_t delay) { next = std::min(next.value_or(delay), delay); };

  if (debugger_ && debugger_->attend()) again_in(kPatienceNs);
  if (installation_) again_in(claim_waiters());
  for (const pid_t tid : std::vector(held_.begin(), held_.end())) {
    Thread& thread = threads_.at(tid);
    if (thread.hold == Thread::Hold::for_ring) release(thread);
    const bool has_waited_long = monotonic_ns() - thread.held_since_ns > kPatienceNs;
    if (thread.hold == Thread::Hold::for_front_end && has_waited_long && front_end_is_stopped()) {
      if (!has_signal_record_) {
        give_up(error("target.front_end_stopped"));
        return 0;
      }
      if (std::exchange(installation_->shared().header().unattended, 1) == 0) {
        host_.report(Notice{error("target.front_end_stopped")});
      }
      release(thread);
    }
    const bool needs_room = thread.hold == Thread::Hold::for_ring;
    if (thread.hold != Thread::Hold::none) again_in(needs_room ? kRingPollNs : kPatienceNs);
  }

  if (installation_ && installation_->shared().header().unattended != 0) {
    if (front_end_is_stopped()) {
      again_in(kPatienceNs);
    } else {
      installation_->shared().header().unattended = 0;
      if (std::exchange(missed_libraries_, false)) ask_front_end(Held{id_, 0, true});
    }
  }
  return next;
}

}  // namespace weft::process

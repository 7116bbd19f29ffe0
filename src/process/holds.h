// Threads that a probe makes wait: for room in their ring, for the front end, or for the detach.
#pragma once

#include "base/clock.h"
#include "process/tracee.h"

namespace weft::process {

class Holds {
 public:
  Holds(Tracee& tracee, StopHandler& handler) : tracee_(tracee), handler_(handler) {}

  // Interrupts the threads that spin at the end of a probe body. Returns how soon to call it again.
  uint64_t claim_waiters();
  // Does what a thread that has been taken out of `body` asks for, and holds it if need be.
  void attend_to(Thread& thread, const layout::Body& body, bool has_waited);
  void hold(Thread& thread, Thread::Hold reason);
  // The front end has answered a question, which was that thread's if it is held.
  void answer(pid_t tid);
  // Lets go of the threads that need wait no longer. Returns how soon to call it again, if at all.
  std::optional<uint64_t> review(const std::function<bool()>& front_end_is_stopped);

  void expect_questions() { last_asked_ns_ = next_waiter_poll_ns_ = monotonic_ns(); }
  void forget(pid_t tid) { held_.erase(tid); }
  void forget_all() { held_.clear(); }
  [[nodiscard]] bool empty() const { return held_.empty(); }

 private:
  void release(Thread& thread);
  [[nodiscard]] bool must_wait_for_ring(const Thread& thread) const;

  Tracee& tracee_;
  StopHandler& handler_;
  std::unordered_set<pid_t> held_;
  uint64_t last_asked_ns_ = 0;
  uint64_t next_waiter_poll_ns_ = 0;
  bool missed_libraries_ = false;
};

}  // namespace weft::process

// Traces single threads, each only until it can go on untraced: for the sampler, and after a detach.
//
// While such a thread is stopped, an ignored signal can wake another (see signal_bursts.h). So the others can
// be traced too, as bystanders. They are not stopped, and the tracer's exit lets them go.
#pragma once

#include <map>
#include <set>

#include "process/thread.h"

namespace weft::process {

class PartialTracer {
 public:
  using Visitor = std::function<void(Thread& stopped)>;

  // `threads` are traced already, and none of them is stopped.
  explicit PartialTracer(Waiter& waiter, std::map<pid_t, Thread> threads = {})
      : waiter_(waiter), threads_(std::move(threads)) {}

  // Seizes it if need be. Says whether it will stop.
  bool interrupt(pid_t tid, pid_t pid);
  // With `and_its_threads`, so are those that it starts.
  void add_bystander(pid_t tid, pid_t pid, bool and_its_threads);
  // Only if a wake-up would change the call that it sleeps in.
  void add_bystander_if_fragile(pid_t tid, pid_t pid);
  [[nodiscard]] bool is_bystander(pid_t tid) const { return bystanders_.contains(tid); }

  // Shows each thread that has stopped to `visit`, and lets it go on. Returns whether there were any.
  bool answer_stops(const Visitor& visit = {});
  // Returns the thread if it has stopped.
  Thread* take_in(const Event& event);
  void forget(pid_t tid);
  // A thread can go without a report, as one does that calls exec.
  void forget_lost();

  [[nodiscard]] std::map<pid_t, Thread>& threads() { return threads_; }

 private:
  bool may_have_bystanders(pid_t pid);
  void let_go_on(Thread& thread, const Event& event);

  Waiter& waiter_;
  std::map<pid_t, Thread> threads_;
  std::set<pid_t> bystanders_;
  std::map<pid_t, bool> may_have_bystanders_;  // by process
};

}  // namespace weft::process

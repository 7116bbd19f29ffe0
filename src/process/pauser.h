// Stops a target's threads for a change, so that those with work to do wait as little as can be.
#pragma once

#include "process/holds.h"
#include "process/sleepers.h"

namespace weft::process {

class Pauser {
 public:
  // Of the places at which threads sleep, gives those from which they would have to be moved.
  using FindDisturbed = std::function<std::set<RuntimeAddress>(const std::set<RuntimeAddress>&)>;

  Pauser(Tracee& tracee, StopHandler& handler, Holds& holds)
      : tracee_(tracee), handler_(handler), holds_(holds) {}

  // Each of these begins a pause, even if it fails. Only resume_all() or end_pause() ends it.
  Result<void> stop_all();
  // Leaves the sleepers as they are, but for the disturbed ones.
  Result<void> stop_awake(const FindDisturbed& find_disturbed = {});
  void resume_all();
  void end_pause() { is_pausing_ = false; }
  [[nodiscard]] bool is_pausing() const { return is_pausing_; }

  template <typename Work>
  auto while_stopped(Work work, const FindDisturbed& find_disturbed = {}) -> decltype(work()) {
    const Result<void> stopped = stop_awake(find_disturbed);
    auto outcome = stopped ? work() : stopped.error();
    resume_all();
    return outcome;
  }
  [[nodiscard]] FindDisturbed disturbed_by(const layout::Plan& plan) const;

  // Without a pause: each goes on at once. One that is slow to stop does so later.
  void stop_in_turn(std::span<const pid_t> tids);
  void rest_between_pauses();
  void collect_from_each_thread();

  void note_sleeper(Thread& thread) { sleepers_.note_entry(thread); }
  // It has stopped or ended.
  void note_event(pid_t tid);
  // A thread has failed to stop, and has not stopped since.
  [[nodiscard]] bool has_straggler() const { return straggler_.has_value(); }

 private:
  Result<void> stop_those(const std::function<bool(const Thread&)>& must_stop);
  void find_sleepers();
  bool handle_next_stop(pid_t tid, uint64_t deadline_ns);
  void handle_waiting_events();

  Tracee& tracee_;
  StopHandler& handler_;
  Holds& holds_;
  Sleepers sleepers_;
  std::optional<pid_t> straggler_;
  bool is_pausing_ = false;
  bool finding_sleepers_ = false;
};

}  // namespace weft::process

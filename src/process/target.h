// The keeper's work on one traced program. It passes each stop to the part whose job it is, and lets threads
// go on.
#pragma once

#include "process/death_watch.h"
#include "process/debugger.h"
#include "process/family.h"
#include "process/installer.h"
#include "process/probe_signals.h"

namespace weft::process {

class Target final : public StopHandler {
 public:
  Target(TargetId id, pid_t pid, TargetHost& host) : tracee_{id, pid, host} {}
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  // The three ways to begin.
  Result<void> seize(bool awaits_exec);
  Result<void> adopt(const Thread& thread);
  void inherit(const Target& parent, const Thread& thread, RemoteSpace space, Installation installation);
  void detach();

  [[nodiscard]] const Tracee& tracee() const { return tracee_; }
  Installer& installer() { return installer_; }
  Family& family() { return family_; }
  Holds& holds() { return holds_; }
  Pauser& pauser() { return pauser_; }
  ThreadSlots& slots() { return slots_; }
  // Starts to debug it, if nobody has.
  Debugger& debugger();

  void handle(const Event& event) override;
  void on_exit(pid_t tid, int status);
  // Does what no stop announces. Returns how soon to call it again, if at all.
  std::optional<uint64_t> review(const std::function<bool()>& front_end_is_stopped);

  [[nodiscard]] bool wants_detach() const {
    return tracee_.ending && !tracee_.has_ended && !pauser_.has_straggler();
  }
  // It can be left to the kernel's own detach, which does not stop it.
  [[nodiscard]] bool is_untouched() const { return !tracee_.installation && !debugger_ && holds_.empty(); }
  // It has ended, and the threads that are still traced only sleep in a woken call.
  [[nodiscard]] bool only_sleepers_remain() const;
  // Only a signal or another thread can end a process in the middle of fork.
  [[nodiscard]] bool may_have_left_orphans() const {
    return slots_.has_had_threads() || WIFSIGNALED(tracee_.exit_status);
  }
  // For a keeper that is about to end.
  void leave_threads_to(std::map<pid_t, Thread>& rest) { rest.merge(tracee_.threads); }

 private:
  void carry_on(Thread& thread) override;
  void leave_kernel(Thread& thread) override;
  void resume(Thread& thread);
  void deliver_while_others_wait(pid_t tid);
  void on_system_call(Thread& thread);
  void on_exec(const Event& event);
  void drop_thread(pid_t tid);
  Result<void> stop_for_detach();
  void let_go(Thread& thread);
  void end(TargetEnded::Cause cause);

  Tracee tracee_;
  SignalRepair signal_repair_;
  Holds holds_{tracee_, *this};
  Pauser pauser_{tracee_, *this, holds_};
  ThreadSlots slots_{tracee_};
  ProbeSignals signals_{tracee_, holds_, signal_repair_};
  EditWatch edit_watch_{tracee_, pauser_};
  Installer installer_{tracee_, pauser_, slots_, edit_watch_, signal_repair_};
  Family family_{tracee_, *this};
  DeathWatch death_watch_{tracee_};
  std::optional<Debugger> debugger_;
};

}  // namespace weft::process

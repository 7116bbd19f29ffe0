// The threads, processes and programs that a target starts. A followed child keeps its parent's probes, and
// any other child is cleaned of them.
#pragma once

#include "process/tracee.h"

namespace weft::process {

class Family {
 public:
  Family(Tracee& tracee, StopHandler& handler) : tracee_(tracee), handler_(handler) {}

  // The process is weft's own child, and has yet to execute its command.
  void await_exec() { awaits_exec_ = true; }
  void follow_exec() { follows_exec_ = true; }

  void on_spawn(Thread& parent, const Event& event);
  // Makes a target of the new program, or lets it go.
  void on_exec(const Event& event);
  // For a child whose parent was killed before it could report the fork. Says whether it is this target's.
  bool claim_orphan(Thread& child);

 private:
  void let_parent_go_on(Thread& parent, const Event& event);
  void on_fork(Thread& parent, const Event& event, Thread child);
  [[nodiscard]] bool can_pass_probes_on() const;
  bool pass_probes_on(Thread& child, std::span<const uint64_t> variables);
  void clean_child(Thread child);
  void hand_over(Thread& thread, bool forked);

  Tracee& tracee_;
  StopHandler& handler_;
  bool awaits_exec_ = false;
  bool follows_exec_ = false;
};

}  // namespace weft::process

#include "process/family.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/descriptor_limit.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"

namespace weft::process {
namespace {

// The kind of ptrace event follows the child's exit signal, not what it shares.
uint64_t clone_flags(Thread& parent, const Memory& memory) {
  const Registers& registers = parent.registers();
  switch (registers.orig_rax) {
    case SYS_clone:
      return registers.rdi;
    case SYS_clone3:
      return memory.read_value<uint64_t>(RuntimeAddress(registers.rdi)).value_or(0);
    case SYS_vfork:
      return CLONE_VM | CLONE_VFORK;
    default:
      return 0;
  }
}

// Waits for the thread to stop on its way to user space. Returns false if it is gone.
bool await_rest(Thread& thread, Waiter& waiter) {
  const Event event = waiter.wait_for(thread.tid);
  if (event.kind == Event::Kind::gone) return false;
  thread.note_stop(event);
  if (event.kind == Event::Kind::signal) thread.pending_signal = thread.signal_info();
  return true;
}

// The memory of a process that is not dumpable cannot be opened without root, even by its tracer.
Result<Memory> open_memory_of(Thread& child, RemoteSpace& parents, Waiter& waiter) {
  Result<Memory> memory = Memory::open(child.tid);
  if (memory) return memory;
  const auto calls = WEFT_TRY(RemoteCalls::borrow(child, parents, waiter));
  WEFT_TRY(calls->system_call("prctl", SYS_prctl, {PR_SET_DUMPABLE, 1}));
  memory = Memory::open(child.tid);
  WEFT_TRY(calls->system_call("prctl", SYS_prctl, {PR_SET_DUMPABLE, 0}));
  return memory;
}

}  // namespace

void Family::on_spawn(Thread& parent, const Event& event) {
  const uint64_t flags = clone_flags(parent, tracee_.space.memory);
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  Thread child(event.other, is_thread ? parent.pid : event.other);
  child.muted = is_thread ? parent.muted : !tracee_.host.follow;
  if (child.muted && !parent.muted) tracee_.report(ChildLeftOut{child.pid});

  const bool is_new = !tracee_.owns(child.tid) && await_rest(child, tracee_.host.waiter);
  if (is_new && (flags & CLONE_VM) == 0) return on_fork(parent, event, std::move(child));
  if (is_new) {
    const pid_t tid = child.tid;
    handler_.carry_on(tracee_.threads.try_emplace(tid, std::move(child)).first->second);
  }
  let_parent_go_on(parent, event);
}

void Family::let_parent_go_on(Thread& parent, const Event& event) {
  if (event.kind != Event::Kind::vforked) return handler_.leave_kernel(parent);
  look_for_signal_burst(parent, tracee_.threads);
  parent.resume();
  parent.state = Thread::State::in_vfork;
}

void Family::on_fork(Thread& parent, const Event& event, Thread child) {
  // A parent may want to trace its child itself. With weft's hooks in place, it waits for the keeper only
  // then.
  const bool parent_waits = !tracee_.has_hooks || tracee_.is_debugged();
  if (parent_waits) {
    clean_child(std::move(child));
    return let_parent_go_on(parent, event);
  }
  const auto variables = tracee_.shared().header().variables;
  const std::vector<Diversion> diversions = parent.diversions;
  let_parent_go_on(parent, event);
  if (can_pass_probes_on()) {
    child.diversions = diversions;
    if (pass_probes_on(child, variables)) return;
    child.diversions.clear();
  }
  clean_child(std::move(child));
}

// The front end gives the child what it knows of the parent, so that must be what the child has a copy of.
bool Family::can_pass_probes_on() const {
  return tracee_.host.follow && tracee_.host.allows_inheritance && tracee_.unanswered == 0 &&
         !tracee_.ending && !tracee_.has_ended &&
         (tracee_.shared().header().paused & ~layout::kPausedByUser) == 0 &&
         check_spare_descriptors(kKeeperSpareDescriptors);
}

bool Family::pass_probes_on(Thread& child, std::span<const uint64_t> variables) {
  Result<Memory> memory = open_memory_of(child, tracee_.space, tracee_.host.waiter);
  if (!memory) return false;
  RemoteSpace space{std::move(*memory), tracee_.space.system_call_instruction};
  Result<Installation> passed = tracee_.installation->pass_on_to({space, tracee_.host.waiter, {&child}},
                                                                 tracee_.settings.inherited_common_from);
  if (!passed) return false;
  layout::SharedHeader& header = passed->shared().header();
  std::ranges::copy(variables, header.variables.begin());
  header.variables[layout::kProcessVariable] = static_cast<uint64_t>(child.pid);
  std::atomic_ref(tracee_.shared().header().threads_started)++;
  tracee_.host.add_heir(child, tracee_.id, std::move(space), std::move(*passed));
  return true;
}

// A followed child that cannot inherit is cleaned too, and then traced afresh.
void Family::clean_child(Thread child) {
  if (child.state != Thread::State::stopped) return;
  if (tracee_.installation || tracee_.is_debugged()) {
    const auto cleaned = [&]() -> Result<void> {
      RemoteSpace space{WEFT_TRY(open_memory_of(child, tracee_.space, tracee_.host.waiter)),
                        tracee_.space.system_call_instruction};
      if (tracee_.is_debugged()) tracee_.breakpoints->remove_from(space.memory);
      return tracee_.installation
                 ? tracee_.installation->remove_from_child({space, tracee_.host.waiter, {&child}})
                 : Result<void>();
    }();
    // With its parent's slot it does less harm than with none.
    if (!cleaned && !is_dying(child.pid)) tracee_.report(ProcessLeftOut{child.pid, cleaned.error()});
    if (!cleaned) return child.detach();
    if (tracee_.installation) child.registers().gs_base = 0;
  }
  if (child.state != Thread::State::stopped) return;
  if (tracee_.host.follow && !tracee_.ending && !tracee_.has_ended) return hand_over(child, true);
  child.detach();
}

bool Family::claim_orphan(Thread& child) {
  if (!tracee_.is_in_shared_memory(RuntimeAddress(child.registers().gs_base))) return false;
  clean_child(child);
  return true;
}

void Family::hand_over(Thread& thread, bool forked) {
  const Result<void> has_room = check_spare_descriptors(kKeeperSpareDescriptors);
  if (has_room || awaits_exec_ || tracee_.is_debugged())
    return tracee_.host.adopt(thread, tracee_.id, forked);
  tracee_.report(ProcessLeftOut{thread.pid, has_room.error()});
  thread.detach();
}

void Family::on_exec(const Event& event) {
  Thread thread(event.tid, event.tid);
  thread.note_stop(event);
  thread.interrupt();
  thread.run(PTRACE_CONT);
  if (!await_rest(thread, tracee_.host.waiter)) return;
  const bool goes_on = (tracee_.is_debugged() || follows_exec_) && thread.pid == tracee_.pid;
  const bool wanted = (tracee_.host.follow || awaits_exec_ || goes_on) && !tracee_.ending;
  const bool is_repeated = !awaits_exec_ && lost_privileges(thread.pid) && prepare_to_repeat_exec(thread);
  if (wanted && !is_repeated) return hand_over(thread, false);
  if (wanted)
    tracee_.report(ProcessLeftOut{thread.pid, error("target.privileged_child", {{"pid", thread.pid}})});
  thread.detach();
}

}  // namespace weft::process

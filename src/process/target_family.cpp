// Threads and processes that come and go.
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/clock.h"
#include "base/descriptor_limit.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"
#include "process/target.h"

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

}  // namespace

void Target::on_spawn(Thread& parent, const Event& event) {
  const uint64_t flags = clone_flags(parent, space_.memory);
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  Thread child(event.other, is_thread ? parent.pid : event.other);
  child.muted = is_thread ? parent.muted : !host_.follow;
  if (child.muted && !parent.muted) host_.report(ChildLeftOut{child.pid});

  const bool is_new = !owns(child.tid) && await_rest(child, host_.waiter);
  if (is_new && (flags & CLONE_VM) == 0) return on_fork(parent, event, std::move(child));
  if (is_new) {
    const pid_t tid = child.tid;
    carry_on(threads_.try_emplace(tid, std::move(child)).first->second);
  }
  let_parent_go_on(parent, event);
}

void Target::let_parent_go_on(Thread& parent, const Event& event) {
  if (event.kind != Event::Kind::vforked) return leave_kernel(parent);
  look_for_signal_burst(parent, threads_);
  parent.resume();
  parent.state = Thread::State::in_vfork;
}

bool Target::has_process(pid_t pid) const {
  return std::ranges::any_of(threads_, [&](const auto& entry) { return entry.second.pid == pid; });
}

void Target::hand_over(Thread& thread, bool forked) {
  const Result<void> has_room = check_spare_descriptors(kKeeperSpareDescriptors);
  if (has_room || awaits_exec_ || debugger_) return host_.adopt(thread, id_, forked);
  host_.report(ProcessLeftOut{thread.pid, has_room.error()});
  thread.detach();
}

void Target::on_exec(const Event& event) {
  std::vector<pid_t> replaced;
  for (const auto& [tid, thread] : threads_) {
    if (thread.pid == event.tid) replaced.push_back(tid);
  }

  Thread thread(event.tid, event.tid);
  thread.note_stop(event);
  thread.interrupt();
  thread.run(PTRACE_CONT);
  if (await_rest(thread, host_.waiter)) {
    const bool goes_on = (debugger_ || follows_exec_) && thread.pid == pid_;
    const bool wanted = (host_.follow || awaits_exec_ || goes_on) && !ending_;
    if (!awaits_exec_ && lost_privileges(thread.pid) && prepare_to_repeat_exec(thread)) {
      if (wanted)
        host_.report(ProcessLeftOut{thread.pid, error("target.privileged_child", {{"pid", thread.pid}})});
      thread.detach();
    } else if (wanted) {
      hand_over(thread, false);
    } else {
      thread.detach();
    }
  }

  // After the new target is announced, so that the front end never sees the recording empty.
  if (replaced.size() == threads_.size()) end(TargetEnded::Cause::executed);
  for (const pid_t tid : replaced) drop_thread(tid);
}

void Target::drop_thread(pid_t tid) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  leave_slot(found->second);
  held_.erase(tid);
  sleepers_.forget(tid);
  if (debugger_) debugger_->on_thread_gone(tid);
  threads_.erase(found);
  if (threads_.empty()) end(TargetEnded::Cause::exited);
}

}  // namespace weft::process

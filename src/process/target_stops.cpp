// What the keeper does when a thread stops. A thread is at rest when it is stopped on its way back to user
// space and is not inside a probe body: only then is it moved, borrowed, held or given a signal.
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "process/body_frames.h"
#include "process/probe_run.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"
#include "process/target.h"

namespace weft::process {
namespace {

// A handler that makes this many calls is not watched any longer.
constexpr uint32_t kMostWatchedStops = 400;

}  // namespace

void Target::handle(const Event& event) {
  if (straggler_ == event.known_as()) straggler_.reset();
  if (event.status) exit_status_ = *event.status;
  if (event.kind == Event::Kind::gone) return drop_thread(event.tid);
  if (event.kind == Event::Kind::executed) return on_exec(event);

  Thread& thread = threads_.at(event.tid);
  thread.note_stop(event);
  sleepers_.forget(thread.tid);
  if (has_ended_) {
    if (event.kind == Event::Kind::signal) thread.pending_signal = thread.signal_info();
    return let_go(thread);
  }
  if (debugger_ && debugger_->intercept(thread, event)) return;
  switch (event.kind) {
    case Event::Kind::signal:
      on_signal(thread);
      if (!stopping_ && handler_is_at_risk(thread)) return deliver_while_others_wait(thread.tid);
      return carry_on(thread);
    case Event::Kind::interrupted:
      if (stopping_ || (installation_ && installation_->code().is_in_wait(thread.pc())))
        bring_to_rest(thread);
      return carry_on(thread);
    case Event::Kind::system_call:
      return on_system_call(thread);
    case Event::Kind::spawned:
    case Event::Kind::vforked:
      return on_spawn(thread, event);
    default:
      // It may have been waiting in vfork since before there were slots.
      if (installation_ && !thread.slot) thread.interrupt();
      return leave_kernel(thread);
  }
}

void Target::on_signal(Thread& thread) {
  const siginfo_t info = thread.signal_info();
  if (std::optional<uint64_t> unchanged;
      installation_ && is_raised_by_cpu(info) && swallow_probe_signal(thread, info, unchanged)) {
    if (stopping_) bring_to_rest(thread);
    return;
  }
  if (info.si_signo == 0) return;  // the thread has been killed
  thread.pending_signal = info;
  // Any other fault in a body is the program's stack running out, and the body cannot be finished.
  if (!is_raised_by_cpu(info)) bring_to_rest(thread);
}

// A probe's fault in a thread that blocks the signal takes the handler away until it is repaired.
bool Target::handler_is_at_risk(const Thread& thread) const {
  if (!installation_ || !thread.pending_signal || thread.hold != Thread::Hold::none) return false;
  const int signal = thread.pending_signal->si_signo;
  const SharedMemory& shared = installation_->shared();
  if (!SignalRepair::has_handler(shared, signal)) return false;
  return std::ranges::any_of(threads_, [&](const auto& entry) {
    const Thread& other = entry.second;
    return other.tid != thread.tid && other.slot &&
           (shared.state(*other.slot).signal_mask & signal_bit(signal)) != 0;
  });
}

void Target::deliver_while_others_wait(pid_t tid) {
  if (stop_awake() && owns(tid)) {
    // It stops again once the kernel has built the handler's frame.
    threads_.at(tid).interrupt();
    resume(threads_.at(tid));
    std::ignore = stop_awake();
  }
  resume_all();
}

// Returns false if the signal is the program's own. `own_mask` is set while the keeper has changed the
// thread's.
bool Target::swallow_probe_signal(Thread& thread, const siginfo_t& info, std::optional<uint64_t>& own_mask) {
  const CodeMap& code = installation_->code();
  if (info.si_signo == SIGTRAP) {
    const std::optional<RuntimeAddress> target = code.trap_target(thread.pc() - 1);
    if (info.si_code != SI_KERNEL || !target) return false;
    thread.set_pc(*target);
  } else if (code.is_in_probe(thread.pc()) &&
             space_.memory.read_value<uint16_t>(thread.pc()) == kReadTicksOpcode) {
    // Strict seccomp and PR_SET_TSC make the instruction fault.
    has_unknown_filter_ = true;
    if (thread.slot) installation_->shared().state(*thread.slot).wait_style = layout::WaitStyle::spin;
    const uint64_t ticks = read_ticks();
    thread.registers().rax = ticks & UINT32_MAX;
    thread.registers().rdx = ticks >> 32;
    thread.set_pc(thread.pc() + sizeof kReadTicksOpcode);
  } else {
    const std::optional<RuntimeAddress> fixup = code.fixup_for(thread.pc());
    if (!fixup || (signal_bit(info.si_signo) & kProbeSignals) == 0) return false;
    const Registers at_fault = thread.registers();
    thread.set_pc(*fixup);
    // At once, or the keeper's death would leave the thread to fault again.
    std::ignore = thread.set_registers(Registers(thread.registers()));
    load_watch_.note_fault({thread.tid, at_fault, RuntimeAddress(reinterpret_cast<uint64_t>(info.si_addr))},
                           *installation_, space_.memory);
  }
  const uint64_t mask = own_mask ? *own_mask : thread.signal_mask();
  const uint64_t repaired = signal_repair_.repair({info.si_signo, mask, threads_.size() == 1}, thread, space_,
                                                  host_.waiter, installation_->shared());
  if (own_mask) {
    own_mask = repaired;
  } else if (repaired != mask) {
    thread.set_signal_mask(repaired);
  }
  return true;
}

// Returns false if the thread must run on to get out.
bool Target::take_out_of_probe(Thread& thread) {
  const CodeMap& code = installation_->code();
  if (!code.is_in_probe(thread.pc()))
    return !code.trap_target(thread.pc() - 1) || !thread.has_unreported_trap();
  const bool has_waited = code.is_in_wait(thread.pc());
  const layout::Body* body = leave_body(code, space_.memory, thread.registers());
  if (body != nullptr && thread.slot) attend_to(thread, *body, has_waited);
  return body != nullptr;
}

// Returns false if the thread had been asked already.
bool Target::ask_to_wait(Thread& thread) {
  const layout::Body* body = installation_->code().body_at(thread.pc());
  if (body != nullptr && thread.pc() > body->check) thread.set_pc(body->check);
  if (!thread.slot) return true;
  const std::atomic_ref attention(installation_->shared().state(*thread.slot).attention);
  return (attention.fetch_or(layout::kKeeperWaits) & layout::kKeeperWaits) == 0;
}

// A target that writes to the thread's slot can make it miss the wait, or go round in its probe for ever.
void Target::bring_to_rest(Thread& thread) {
  if (!installation_ || thread.is_stuck || take_out_of_probe(thread)) return;
  ProbeRun run(thread, host_.waiter);
  ask_to_wait(thread);
  while (true) {
    const std::optional<siginfo_t> raised = run.run();
    if (thread.state != Thread::State::stopped) return;
    if (raised && !swallow_probe_signal(thread, *raised, run.mask())) {
      run.replace_pending_signal(*raised);
      break;
    }
    if (take_out_of_probe(thread)) break;
    if (ask_to_wait(thread)) run.note_lost_call();
    if (!run.is_hopeless()) continue;
    thread.is_stuck = true;
    give_up(error("target.stuck_in_probe", {{"tid", thread.tid}}));
    break;
  }
  if (thread.slot)
    installation_->shared().state(*thread.slot).attention &= static_cast<uint8_t>(~layout::kKeeperWaits);
}

void Target::on_system_call(Thread& thread) {
  if (!thread.diversions.empty()) watch_handler(thread);
  if (thread.is_at_entry() && thread.is_restarting() && !debugger_) {
    sleepers_.note_entry(thread);
    // No hook has seen it yet.
    if (thread.slot && !has_signal_record_)
      installation_->shared().state(*thread.slot).signal_mask = thread.signal_mask();
  }
  // It has slept since before there were slots.
  if (installation_ && !thread.slot && !thread.is_restarting()) thread.interrupt();
  leave_kernel(thread);
}

// The thread runs a signal handler that was shown the program's address. The frame is corrected as late as
// can be: as the handler returns, or as it sets the mask, which siglongjmp and swapcontext do first.
void Target::watch_handler(Thread& thread) {
  const uint64_t call = thread.registers().orig_rax;
  if (call == SYS_rt_sigreturn || call == SYS_rt_sigprocmask ||
      ++thread.system_calls_watched > kMostWatchedStops) {
    installation_->complete_diversions(thread, space_.memory, call == SYS_rt_sigreturn);
  }
}

void Target::carry_on(Thread& thread) {
  if (thread.state != Thread::State::stopped) return;
  if (installation_ && !thread.slot && !ending_) {
    if (const Result<void> given = give_slot(thread); !given) give_up(given.error());
  }
  // Without a slot of its own, it would share its parent's.
  if (installation_ && !thread.slot) hold(thread, Thread::Hold::for_detach);
  if (!stopping_ && thread.hold == Thread::Hold::none && thread.state == Thread::State::stopped)
    resume(thread);
}

// For a stop in the middle of a system call.
void Target::leave_kernel(Thread& thread) {
  if (stopping_ || (debugger_ && debugger_->wants_at_rest(thread))) thread.interrupt();
  look_for_signal_burst(thread, threads_);
  thread.resume();
}

void Target::resume(Thread& thread) {
  if (debugger_ && !debugger_->lets_run(thread)) return;
  if (!stopping_ && thread.resume_if_starved_by_timer()) return;
  if (thread.pending_signal && host_.reports_deaths)
    last_deliveries_[thread.pending_signal->si_signo] = {thread.tid, read_ticks(), *thread.pending_signal};
  if (thread.pending_signal && thread.pending_signal->si_signo > 0 && installation_) {
    const siginfo_t& info = *thread.pending_signal;
    signal_repair_.note_delivery(info.si_signo);
    if (installation_->code().place_at(thread.pc())) {
      const std::optional<TaskStatus> status = read_status(thread.tid);
      const bool is_caught = status && (status->caught_signals & signal_bit(info.si_signo)) != 0;
      if (is_caught || is_raised_by_cpu(info))
        installation_->show_program_address(thread, space_.memory, is_caught);
    }
  }
  look_for_signal_burst(thread, threads_);
  thread.resume();
}

}  // namespace weft::process

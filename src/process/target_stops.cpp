// What the keeper does when a thread stops. A thread is at rest when it is stopped on its way back to user
// space and is not inside a probe body: only then is it moved, borrowed, held or given a signal.
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "process/doorbell_wait.h"
#include "process/proc_files.h"
#include "process/target.h"

namespace weft::process {
namespace {

// A handler that makes this many calls is not watched any longer.
constexpr uint32_t kMostWatchedStops = 400;
constexpr uint16_t kReadTicksOpcode = 0x310f;

bool is_raised_by_cpu(const siginfo_t& info) {
  constexpr uint64_t kFaults = kProbeSignals | signal_bit(SIGILL) | signal_bit(SIGFPE);
  return info.si_code > 0 && info.si_signo > 0 && (kFaults & signal_bit(info.si_signo)) != 0;
}

}  // namespace

void Target::handle(const Event& event) {
  if (straggler_ == event.known_as()) straggler_.reset();
  if (event.status) exit_status_ = *event.status;
  if (event.kind == Event::Kind::gone) return drop_thread(event.tid);
  if (event.kind == Event::Kind::executed) return on_exec(event);

  Thread& thread = threads_.at(event.tid);
  thread.note_stop(event);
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
      stopping_ ? bring_to_rest(thread) : park_if_claimed(thread);
      return carry_on(thread);
    case Event::Kind::system_call:
      if (!thread.diversions.empty()) on_system_call(thread);
      return leave_kernel(thread);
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
  if (installation_ && is_raised_by_cpu(info)) {
    const uint64_t mask_as_left = thread.signal_mask();
    uint64_t mask = mask_as_left;
    if (swallow_probe_signal(thread, info, mask)) {
      if (mask != mask_as_left) thread.set_signal_mask(mask);
      if (stopping_) bring_to_rest(thread);
      return;
    }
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
  if (stop_all() && owns(tid)) {
    // It stops again once the kernel has built the handler's frame.
    threads_.at(tid).interrupt();
    resume(threads_.at(tid));
    std::ignore = stop_all();
  }
  resume_all();
}

// Returns false if the signal is the program's own. Otherwise corrects `mask`, the thread's.
bool Target::swallow_probe_signal(Thread& thread, const siginfo_t& info, uint64_t& mask) {
  const CodeMap& code = installation_->code();
  if (info.si_signo == SIGTRAP) {
    if (info.si_code != SI_KERNEL) return false;
    const RuntimeAddress trap = thread.pc() - 1;
    const layout::Body* body = code.body_at(trap);
    if (body != nullptr && body->doorbell == trap) {
      on_doorbell(thread, *body);
    } else if (const std::optional<RuntimeAddress> target = code.trap_target(trap)) {
      thread.set_pc(*target);
    } else {
      return false;
    }
  } else if (code.is_in_probe(thread.pc()) &&
             space_.memory.read_value<uint16_t>(thread.pc()) == kReadTicksOpcode) {
    // Strict seccomp and PR_SET_TSC make the instruction fault.
    const uint64_t ticks = read_ticks();
    thread.registers().rax = ticks & UINT32_MAX;
    thread.registers().rdx = ticks >> 32;
    thread.set_pc(thread.pc() + sizeof kReadTicksOpcode);
  } else {
    const std::optional<RuntimeAddress> fixup = code.fixup_for(thread.pc());
    if (!fixup || (signal_bit(info.si_signo) & kProbeSignals) == 0) return false;
    thread.set_pc(*fixup);
  }
  mask = signal_repair_.repair({info.si_signo, mask, threads_.size() == 1}, thread, space_, host_.waiter,
                               installation_->shared());
  return true;
}

void Target::bring_to_rest(Thread& thread) {
  if (!installation_ || thread.is_stuck) return;
  const CodeMap& code = installation_->code();
  if (code.is_in_probe(thread.pc()) || (code.trap_target(thread.pc() - 1) && thread.has_unreported_trap())) {
    run_to_doorbell(thread);
  }
}

// Returns false if the thread had been called already.
bool Target::call_to_doorbell(Thread& thread) {
  const CodeMap& code = installation_->code();
  if (!code.is_in_probe(thread.pc())) return false;
  if (const layout::Body* body = code.body_at(thread.pc())) {
    if (body->is_in_guard(thread.pc())) {
      thread.set_pc(body->prologue);
    } else if (thread.pc() >= body->epilogue) {
      thread.set_pc(body->twin + (thread.pc() - body->epilogue));
    } else if (thread.pc() > body->check) {
      thread.set_pc(body->check);
    }
  }
  if (!thread.slot) return true;
  const std::atomic_ref attention(installation_->shared().state(*thread.slot).attention);
  return (attention.fetch_or(layout::kKeeperWaits) & layout::kKeeperWaits) == 0;
}

// Other signals stay in the kernel's queues meanwhile, in their order. A target that writes to the thread's
// slot can make it miss the doorbell, or go round in its probe for ever.
void Target::run_to_doorbell(Thread& thread) {
  const CodeMap& code = installation_->code();
  call_to_doorbell(thread);
  uint64_t mask = thread.signal_mask();
  thread.set_signal_mask(~kProbeSignals);
  std::vector<int> sent_meanwhile;
  DoorbellWait wait(thread, host_.waiter);
  Event event;
  for (int signal = 0; !thread.is_stuck;) {
    event = wait.run(std::exchange(signal, 0));
    if (event.kind == Event::Kind::gone) return;
    if (event.kind == Event::Kind::signal) {
      const siginfo_t info = thread.signal_info();
      if (event.signal == SIGSTOP) {
        signal = SIGSTOP;
        continue;
      }
      if (!is_raised_by_cpu(info)) {
        sent_meanwhile.push_back(event.signal);
      } else if (!swallow_probe_signal(thread, info, mask)) {
        if (thread.pending_signal) sent_meanwhile.push_back(thread.pending_signal->si_signo);
        thread.pending_signal = info;
        break;
      } else if (!code.is_in_probe(thread.pc())) {
        break;
      }
    }
    if (!code.is_in_probe(thread.pc()) && !thread.has_unreported_trap()) break;
    if (call_to_doorbell(thread)) wait.note_lost_call();
    thread.is_stuck = wait.is_hopeless();
  }
  if (thread.is_stuck) give_up(error("target.stuck_in_probe", {{"tid", thread.tid}}));
  // No other kind of stop can pass a signal on.
  if (event.kind != Event::Kind::signal && thread.pending_signal)
    sent_meanwhile.push_back(std::exchange(thread.pending_signal, std::nullopt)->si_signo);
  thread.set_signal_mask(mask);
  for (const int signal : sent_meanwhile) thread.send_signal(signal);
  if (event.kind == Event::Kind::spawned || event.kind == Event::Kind::vforked) {
    thread.state = Thread::State::running;
    host_.waiter.put_back(event);
  }
}

// The thread runs a signal handler that was shown the program's address. The frame is corrected as late as
// can be: as the handler returns, or as it sets the mask, which siglongjmp and swapcontext do first.
void Target::on_system_call(Thread& thread) {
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
  thread.resume();
}

void Target::resume(Thread& thread) {
  if (debugger_ && !debugger_->lets_run(thread)) return;
  if (!stopping_ && !thread.steps && thread.note_timer_signal_and_check_starved()) {
    without_timer_.insert(thread.tid);
    return thread.resume_without_timer();
  }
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
  thread.resume();
}

}  // namespace weft::process

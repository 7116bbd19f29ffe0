#include "process/probe_signals.h"

#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "process/body_frames.h"
#include "process/probe_run.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

// A handler that makes this many calls is not watched any longer.
constexpr uint32_t kMostWatchedStops = 400;

}  // namespace

void ProbeSignals::take_signal(Thread& thread, bool must_come_to_rest) {
  const siginfo_t info = thread.signal_info();
  if (std::optional<uint64_t> unchanged;
      tracee_.installation && is_raised_by_cpu(info) && swallow_probe_signal(thread, info, unchanged)) {
    if (must_come_to_rest) bring_to_rest(thread);
    return;
  }
  if (info.si_signo == 0) return;  // the thread has been killed
  thread.pending_signal = info;
  // Any other fault in a body is the program's stack running out, and the body cannot be finished.
  if (!is_raised_by_cpu(info)) bring_to_rest(thread);
}

bool ProbeSignals::handler_is_at_risk(const Thread& thread) const {
  if (!tracee_.installation || !thread.pending_signal || thread.hold != Thread::Hold::none) return false;
  const int signal = thread.pending_signal->si_signo;
  const SharedMemory& shared = tracee_.shared();
  if (!SignalRepair::has_handler(shared, signal)) return false;
  return std::ranges::any_of(tracee_.threads, [&](const auto& entry) {
    const Thread& other = entry.second;
    return other.tid != thread.tid && other.slot &&
           (shared.state(*other.slot).signal_mask & signal_bit(signal)) != 0;
  });
}

// Returns false if the signal is the program's own. `own_mask` is set while the keeper has changed the
// thread's.
bool ProbeSignals::swallow_probe_signal(Thread& thread, const siginfo_t& info,
                                        std::optional<uint64_t>& own_mask) {
  const CodeMap& code = tracee_.code();
  if (info.si_signo == SIGTRAP) {
    const std::optional<RuntimeAddress> target = code.trap_target(thread.pc() - 1);
    if (info.si_code != SI_KERNEL || !target) return false;
    thread.set_pc(*target);
  } else if (code.is_in_probe(thread.pc()) &&
             tracee_.space.memory.read_value<uint16_t>(thread.pc()) == kReadTicksOpcode) {
    // Strict seccomp and PR_SET_TSC make the instruction fault.
    tracee_.shared().note_unknown_filter();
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
    tracee_.installation->note_fault(
        {thread.tid, at_fault, RuntimeAddress(reinterpret_cast<uint64_t>(info.si_addr))},
        tracee_.space.memory);
  }
  const uint64_t mask = own_mask ? *own_mask : thread.signal_mask();
  const uint64_t repaired = signal_repair_.repair({info.si_signo, mask, tracee_.threads.size() == 1}, thread,
                                                  tracee_.space, tracee_.host.waiter, tracee_.shared());
  if (own_mask) {
    own_mask = repaired;
  } else if (repaired != mask) {
    thread.set_signal_mask(repaired);
  }
  return true;
}

// Returns false if the thread must run on to get out.
bool ProbeSignals::take_out_of_probe(Thread& thread) {
  const CodeMap& code = tracee_.code();
  if (!code.is_in_probe(thread.pc()))
    return !code.trap_target(thread.pc() - 1) || !thread.has_unreported_trap();
  const bool has_waited = code.is_in_wait(thread.pc());
  const layout::Body* body = leave_body(code, tracee_.space.memory, thread.registers());
  if (body != nullptr && thread.slot) holds_.attend_to(thread, *body, has_waited);
  return body != nullptr;
}

// Returns false if the thread had been asked already.
bool ProbeSignals::ask_to_wait(Thread& thread) {
  const layout::Body* body = tracee_.code().body_at(thread.pc());
  if (body != nullptr && thread.pc() > body->check) thread.set_pc(body->check);
  if (!thread.slot) return true;
  const std::atomic_ref attention(tracee_.shared().state(*thread.slot).attention);
  return (attention.fetch_or(layout::kKeeperWaits) & layout::kKeeperWaits) == 0;
}

// A target that writes to the thread's slot can make it miss the wait, or go round in its probe for ever.
void ProbeSignals::bring_to_rest(Thread& thread) {
  if (!tracee_.installation || thread.is_stuck || take_out_of_probe(thread)) return;
  ProbeRun run(thread, tracee_.host.waiter);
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
    tracee_.give_up(error("target.stuck_in_probe", {{"tid", thread.tid}}));
    break;
  }
  if (thread.slot)
    tracee_.shared().state(*thread.slot).attention &= static_cast<uint8_t>(~layout::kKeeperWaits);
}

// The frame is corrected as late as can be: as the handler returns, or as it sets the mask, which siglongjmp
// and swapcontext do first.
void ProbeSignals::watch_handler(Thread& thread) {
  const uint64_t call = thread.registers().orig_rax;
  if (call == SYS_rt_sigreturn || call == SYS_rt_sigprocmask ||
      ++thread.system_calls_watched > kMostWatchedStops) {
    tracee_.installation->complete_diversions(thread, tracee_.space.memory, call == SYS_rt_sigreturn);
  }
}

void ProbeSignals::prepare_delivery(Thread& thread) {
  const siginfo_t& info = *thread.pending_signal;
  if (info.si_signo <= 0 || !tracee_.installation) return;
  signal_repair_.note_delivery(info.si_signo);
  if (!tracee_.code().place_at(thread.pc())) return;
  const std::optional<TaskStatus> status = read_status(thread.tid);
  const bool is_caught = status && (status->caught_signals & signal_bit(info.si_signo)) != 0;
  if (is_caught || is_raised_by_cpu(info))
    tracee_.installation->show_program_address(thread, tracee_.space.memory, is_caught);
}

}  // namespace weft::process

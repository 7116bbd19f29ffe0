#include "process/signal_repair.h"

#include <sys/syscall.h>

#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kDefaultHandler = 0;
constexpr uint64_t kIgnored = 1;
constexpr uint64_t kUnblockable = signal_bit(SIGKILL) | signal_bit(SIGSTOP);

struct KernelAction {
  uint64_t handler;
  uint64_t flags;
  uint64_t restorer;
  uint64_t mask;
};

uint64_t& recorded_handler(const SharedMemory& shared, int signal) {
  return shared.header().variables[signal == SIGTRAP  ? layout::kTrapHandlerVariable
                                   : signal == SIGBUS ? layout::kBusHandlerVariable
                                                      : layout::kSegvHandlerVariable];
}

bool has_default_action(const std::optional<TaskStatus>& status, int signal) {
  return !status || ((status->caught_signals | status->ignored_signals) & signal_bit(signal)) == 0;
}

Result<KernelAction> read_action(RemoteCalls& calls, const Memory& memory, int signal) {
  const RuntimeAddress buffer = WEFT_TRY(calls.lend(bytes_of(KernelAction{})));
  WEFT_TRY(calls.system_call("rt_sigaction", SYS_rt_sigaction,
                             {static_cast<uint64_t>(signal), 0, buffer.value, 8}));
  return memory.read_value<KernelAction>(buffer).value_or(KernelAction{});
}

// The kernel clears the handler alone, and leaves the rest of the action. Returns whether it was the
// probe's signal that cleared it.
Result<bool> reinstall(Thread& thread, RemoteSpace& space, Waiter& waiter, int signal, uint64_t handler,
                       bool was_delivered) {
  const auto calls = WEFT_TRY(RemoteCalls::borrow(thread, space, waiter));
  KernelAction action = WEFT_TRY(read_action(*calls, space.memory, signal));
  if (was_delivered && (action.flags & SA_RESETHAND) != 0) return false;
  action.handler = handler;
  const RuntimeAddress buffer = WEFT_TRY(calls->lend(bytes_of(action)));
  WEFT_TRY(calls->system_call("rt_sigaction", SYS_rt_sigaction,
                              {static_cast<uint64_t>(signal), buffer.value, 0, 8}));
  return true;
}

// The hook sees sigprocmask, but not the masks that handlers run under.
bool record_says_blocked(uint64_t recorded, uint64_t mask, int signal) {
  const uint64_t others_recorded = recorded & ~signal_bit(signal) & ~kUnblockable;
  if ((recorded & signal_bit(signal)) != 0) return (others_recorded & ~mask) == 0;
  constexpr uint64_t kOtherFaults = signal_bit(SIGILL) | signal_bit(SIGFPE);
  const bool handler_blocks_everything = (mask & ~recorded & kOtherFaults) == kOtherFaults;
  return handler_blocks_everything;
}

}  // namespace

Result<void> SignalRepair::record_current_state(const StoppedProcess& process, const SharedMemory& shared) {
  delivered_ = 0;
  for (const Thread* thread : process.threads) {
    if (thread->slot) shared.state(*thread->slot).signal_mask = thread->signal_mask();
  }
  if (process.threads.empty()) return {};
  const std::optional<TaskStatus> status = read_status(process.threads.front()->tid);
  std::unique_ptr<RemoteCalls> calls;
  for (const int signal : {SIGTRAP, SIGBUS, SIGSEGV}) {
    if (has_default_action(status, signal)) continue;
    if (!calls) calls = WEFT_TRY(process.borrow_a_thread());
    recorded_handler(shared, signal) = WEFT_TRY(read_action(*calls, process.space.memory, signal)).handler;
  }
  return {};
}

bool SignalRepair::has_handler(const SharedMemory& shared, int signal) {
  return (signal_bit(signal) & kProbeSignals) != 0 && recorded_handler(shared, signal) > kIgnored;
}

uint64_t SignalRepair::repair(Swallowed swallowed, Thread& thread, RemoteSpace& space, Waiter& waiter,
                              const SharedMemory& shared) const {
  const auto [signal, mask, is_only_thread] = swallowed;
  const uint64_t recorded_mask = thread.slot ? shared.state(*thread.slot).signal_mask : 0;
  bool blocked = record_says_blocked(recorded_mask, mask, signal);

  // A muted child has handlers of its own, of which there is no record.
  const uint64_t handler = thread.muted ? kDefaultHandler : recorded_handler(shared, signal);
  if (handler != kDefaultHandler) {
    bool was_reset = has_default_action(read_status(thread.tid), signal);
    if (was_reset) {
      const Result<bool> by_probe =
          reinstall(thread, space, waiter, signal, handler, (delivered_ & signal_bit(signal)) != 0);
      was_reset = !by_probe || *by_probe;
    }
    // A lost handler proves that the signal was blocked, unless another thread can have caused it.
    if (handler != kIgnored)
      blocked = is_only_thread ? was_reset : blocked || (was_reset && mask != recorded_mask);
  }
  return blocked ? mask | signal_bit(signal) : mask;
}

}  // namespace weft::process

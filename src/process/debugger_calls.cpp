// Functions that a debugger calls in the program, and may never see return.
#include <tuple>

#include "process/debugger.h"
#include "process/target.h"

namespace weft::process {
namespace {

// Of the called function, or of its return to the stack.
bool is_fault(const siginfo_t& info) {
  constexpr uint64_t kFaults = kProbeSignals | signal_bit(SIGILL) | signal_bit(SIGFPE);
  return info.si_code > 0 && (kFaults & signal_bit(info.si_signo)) != 0;
}

}  // namespace

void Debugger::note_call(Thread& thread) {
  ThreadState& state = state_of(thread);
  Bytes before = std::exchange(state.registers_before_writes, {});
  if (before.empty() || state.call) return;
  const RuntimeAddress slot(thread.registers().rsp);
  const uint64_t address = target_.space_.memory.read_value<uint64_t>(slot).value_or(0);
  if (address > slot.value && address < read_at<Registers>(before, 0)->rsp)
    state.call = DebuggersCall{std::move(before), slot, address};
}

void Debugger::abandon_calls() {
  for (auto& [tid, thread] : target_.threads_) {
    // The debugger may have set a call up, and not started it.
    if (thread.state == Thread::State::stopped) note_call(thread);
    const std::optional<DebuggersCall> call = std::exchange(state_of(thread).call, std::nullopt);
    if (!call || thread.state != Thread::State::stopped) continue;
    // A longjmp or an exception may have left it.
    const bool is_inside =
        thread.registers().rsp <= call->return_address &&
        target_.space_.memory.read_value<uint64_t>(call->return_slot) == call->return_address;
    if (!is_inside) continue;
    if (thread.pending_signal && is_fault(*thread.pending_signal)) thread.pending_signal.reset();
    std::ignore = write_registers({tid, call->registers_before});
    state_of(thread).registers_before_writes.clear();
  }
}

}  // namespace weft::process

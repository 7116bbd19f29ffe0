// Functions that a debugger calls in the program, and may never see return.
#include <tuple>

#include "process/debugger.h"
#include "process/target.h"

namespace weft::process {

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
    const std::optional<DebuggersCall> call = std::exchange(state_of(thread).call, std::nullopt);
    if (!call || thread.state != Thread::State::stopped) continue;
    // A longjmp or an exception may have left it.
    const bool is_inside =
        thread.registers().rsp <= call->return_address &&
        target_.space_.memory.read_value<uint64_t>(call->return_slot) == call->return_address;
    if (!is_inside) continue;
    if (thread.pending_signal && thread.pending_signal->si_signo == SIGSEGV) thread.pending_signal.reset();
    std::ignore = write_registers({tid, call->registers_before});
  }
}

}  // namespace weft::process

// Functions that a debugger calls in the program, and may never see return.
#include <algorithm>
#include <tuple>

#include "process/debugger.h"
#include "process/vector_state.h"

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
  if (before.empty()) return;
  const RuntimeAddress slot(thread.registers().rsp);
  const uint64_t address = tracee_.space.memory.read_value<uint64_t>(slot).value_or(0);
  if (address > slot.value && address < read_at<Registers>(before, 0)->rsp)
    state.calls.push_back({std::move(before), slot, address});
}

// The debugger is putting the registers back, but only those that it is shown. `vectors` may be empty.
void Debugger::finish_calls(Thread& thread, uint64_t stack_pointer, Bytes& vectors) {
  ThreadState& state = state_of(thread);
  for (; !state.calls.empty() && stack_pointer > state.calls.back().return_address; state.calls.pop_back()) {
    state.registers_before_writes = std::move(state.calls.back().registers_before);
    if (vectors.empty()) vectors = read_vector_state(thread.tid);
    copy_state_after_avx(ByteView(state.registers_before_writes).subspan(sizeof(Registers)), vectors);
    // The fault of its return must not reach the program at a detach.
    if (thread.pending_signal && is_fault(*thread.pending_signal)) {
      thread.pending_signal.reset();
      state.signal = SignalState::fresh;
    }
  }
}

void Debugger::abandon_calls() {
  for (auto& [tid, thread] : tracee_.threads) {
    // The debugger may have set a call up, and not started it.
    if (thread.state == Thread::State::stopped) note_call(thread);
    const std::vector<DebuggersCall> calls = std::exchange(state_of(thread).calls, {});
    if (thread.state != Thread::State::stopped) continue;
    // A longjmp or an exception may have left it.
    const auto call =
        std::ranges::find_if(calls, [&, stack = thread.registers().rsp](const DebuggersCall& it) {
          return stack <= it.return_address &&
                 tracee_.space.memory.read_value<uint64_t>(it.return_slot) == it.return_address;
        });
    if (call == calls.end()) continue;
    if (thread.pending_signal && is_fault(*thread.pending_signal)) thread.pending_signal.reset();
    std::ignore = write_registers({tid, call->registers_before});
    state_of(thread).registers_before_writes.clear();
  }
}

}  // namespace weft::process

// What the keeper does for each request of a debugger.
#include <algorithm>

#include "base/overloaded.h"
#include "process/debugger.h"
#include "process/program_view.h"
#include "process/vector_state.h"

namespace weft::process {
namespace {

Debugger::Values without_values(const Result<void>& outcome) {
  WEFT_TRY(outcome);
  return std::vector<uint64_t>{};
}

}  // namespace

Debugger::Values Debugger::serve(const debug::Request& request) {
  if (has_left_) return error("target.ended", {{"pid", tracee_.pid}});
  const std::vector<uint64_t> none;
  return std::visit(Overloaded{
                        [&](const debug::Begin&) -> Values {
                          halt_all();
                          // A thread that was seized in the middle of clone does not report its child.
                          while (WEFT_TRY(tracee_.seize_new_threads())) halt_all();
                          abandon_calls();
                          wanted_halt_.reset();
                          halting_since_ns_.reset();
                          interrupt_wanted_ = false;
                          holds_.answer(tracee_.pid);
                          return halted_threads();
                        },
                        [&](const debug::Run& it) {
                          run(it);
                          return Values(none);
                        },
                        [&](const debug::Interrupt&) {
                          interrupt_wanted_ = true;
                          return Values(none);
                        },
                        [&](const debug::SetSignalPolicy& it) {
                          policy_ = it;
                          return Values(none);
                        },
                        [&](const debug::ListThreads&) -> Values { return halted_threads(); },
                        [&](const debug::ReadRegisters& it) { return read_registers(it); },
                        [&](const debug::WriteRegisters& it) { return without_values(write_registers(it)); },
                        [&](const debug::ReadSignalInfo& it) -> Values {
                          const Thread& thread = *WEFT_TRY(stopped_thread(it.tid));
                          return debug::pack(bytes_of(thread.pending_signal.value_or(thread.signal_info())));
                        },
                        [&](const debug::ReadMemory& it) { return read_memory(it); },
                        [&](const debug::WriteMemory& it) { return without_values(write_memory(it)); },
                        [&](const debug::SetBreakpoint& it) { return without_values(set_breakpoint(it)); },
                        [&](const debug::Uninstall&) { return without_values(uninstall()); },
                    },
                    request);
}

void Debugger::run(const debug::Run& request) {
  for (auto& [tid, thread] : tracee_.threads) {
    const auto action = std::ranges::find_if(request.actions, [named = tid](const debug::ThreadAction& it) {
      return it.tid == named || it.tid == 0;
    });
    ThreadState& state = state_of(thread);
    if (!is_own(thread) || action == request.actions.end()) continue;
    state.halted = false;
    if (thread.state != Thread::State::stopped) continue;
    thread.steps = action->step;
    state.has_stepped_instruction = false;
    note_call(thread);
    give_signal(thread, action->signal);
    go_on_from_arrival(thread);
  }
  new_threads_run_ = std::ranges::count(request.actions, 0, &debug::ThreadAction::tid) != 0;
  is_running_ = true;
  lost_a_thread_ = true;  // it may have named none that is left
  pauser_.resume_all();
}

void Debugger::give_signal(Thread& thread, int signal) {
  ThreadState& state = state_of(thread);
  if (state.signal == SignalState::reported) {
    const bool is_passed_on = thread.pending_signal && thread.pending_signal->si_signo == signal;
    state.signal = is_passed_on ? SignalState::approved : SignalState::fresh;
    // One that is gone has been abandoned with its call.
    if (is_passed_on || !thread.pending_signal) return;
    thread.pending_signal.reset();
  }
  if (signal == 0) return;
  state.signals_sent |= signal_bit(signal);
  thread.send_signal(signal);
}

// The program's own copy of a moved instruction has no breakpoint, so a thread that is still there is moved.
// One in a system call must stay: the kernel may step it back.
void Debugger::go_on_from_arrival(Thread& thread) {
  layout::ProgramPoint point = program_point_at(code(), thread.pc());
  const bool has_arrived = std::erase(state_of(thread).arrivals, point.address) != 0;
  if (point.probes_ran || is_in_system_call(thread.registers()) ||
      (!has_arrived && code().place_at(thread.pc())))
    return;
  point.probes_ran = has_arrived;
  thread.registers() = program_registers(code(), thread.registers(), tracee_.space.memory);
  thread.set_pc(code().resume_address(point));
}

Result<Thread*> Debugger::stopped_thread(pid_t tid) {
  const auto found = tracee_.threads.find(tid);
  if (found == tracee_.threads.end() || found->second.state != Thread::State::stopped)
    return error("gdb.no_such_thread", {{"tid", tid}});
  return &found->second;
}

Debugger::Values Debugger::read_registers(const debug::ReadRegisters& request) {
  Thread& thread = *WEFT_TRY(stopped_thread(request.tid));
  Registers registers = program_registers(code(), thread.registers(), tracee_.space.memory);
  if (thread.slot) registers.gs_base = 0;
  const Bytes vectors = read_vector_state(thread.tid);
  if (vectors.empty()) return error("gdb.no_such_thread", {{"tid", request.tid}});
  Bytes bytes;
  append(bytes, bytes_of(registers));
  append(bytes, vectors);
  return debug::pack(bytes);
}

Result<void> Debugger::write_registers(const debug::WriteRegisters& request) {
  Thread& thread = *WEFT_TRY(stopped_thread(request.tid));
  Registers wanted = *read_at<Registers>(request.bytes, 0);
  ThreadState& state = state_of(thread);
  if (state.registers_before_writes.empty())
    state.registers_before_writes = debug::unpack(WEFT_TRY(read_registers({request.tid})));
  Bytes vectors(request.bytes.begin() + sizeof wanted, request.bytes.end());
  finish_calls(thread, wanted.rsp, vectors);
  if (!vectors.empty() && !write_vector_state(thread.tid, vectors)) return system_error("ptrace");

  if (thread.slot) wanted.gs_base = thread.registers().gs_base;
  const layout::ProgramPoint point = program_point_at(code(), thread.pc());
  if (wanted.rip != point.address.value) {
    if (point.probes_ran) note_arrival(thread, point.address);
    wanted.rip = code().resume_address({RuntimeAddress(wanted.rip)}).value;
  } else if (code().place_at(thread.pc())) {
    wanted.rip = code().resume_address(point).value;
  }
  return thread.set_registers(wanted);
}

Debugger::Values Debugger::read_memory(const debug::ReadMemory& request) {
  Bytes bytes(request.size);
  bytes.resize(tracee_.space.memory.read_some(request.address, bytes));
  breakpoints_.hide(request.address, bytes);
  hide_patches(code(), request.address, bytes);
  return debug::pack(bytes);
}

Result<void> Debugger::write_memory(const debug::WriteMemory& request) {
  if (is_patched(code(), {request.address, request.address + request.bytes.size()}))
    return error("gdb.write_to_patch", {{"address", Hex{request.address.value}}});
  breakpoints_.lift();
  Result<void> written = tracee_.space.memory.write(request.address, request.bytes);
  breakpoints_.lay(code());
  return written;
}

// A child that shares the memory may be running, and just have hit the breakpoint.
Result<void> Debugger::set_breakpoint(const debug::SetBreakpoint& request) {
  if (request.inserted) return breakpoints_.insert(request.address, code());
  if (!pauser_.has_straggler()) std::ignore = pauser_.stop_all();
  breakpoints_.remove(request.address);
  pauser_.resume_all();
  return {};
}

Result<void> Debugger::uninstall() {
  if (!tracee_.installation) return {};
  tracee_.shared().header().paused = layout::kNotRecording;
  Result<void> outcome = pauser_.stop_all();
  if (outcome) {
    breakpoints_.lift();
    outcome = installer_.remove_all();
    if (outcome) {
      for (auto& [tid, thread] : tracee_.threads) {
        const bool is_stopped = thread.state == Thread::State::stopped;
        if (is_stopped) thread.registers().gs_base = 0;
        state_of(thread).has_stale_gs = !is_stopped;
        thread.slot.reset();
        thread.hold = Thread::Hold::none;
      }
      holds_.forget_all();
      tracee_.installation.reset();
      tracee_.has_hooks = false;
    }
    breakpoints_.lay(code());
  }
  pauser_.resume_all();
  return outcome;
}

}  // namespace weft::process

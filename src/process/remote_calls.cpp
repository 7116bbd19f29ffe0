#include "process/remote_calls.h"

#include <linux/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "process/proc_files.h"
#include "process/seccomp.h"
#include "process/vector_state.h"

namespace weft::process {
namespace {

constexpr uint64_t kRedZoneAndLoan = kRedZoneSize + 128;
constexpr uint64_t kDirectionFlag = 0x400;

}  // namespace

Result<RuntimeAddress> RemoteSpace::find_system_call_instruction(pid_t task) {
  if (memory.read_value<uint16_t>(system_call_instruction) == kSystemCallOpcode)
    return system_call_instruction;
  std::vector<MemoryMap> maps = WEFT_TRY(read_maps(task));
  std::ranges::stable_partition(maps, [](const MemoryMap& map) { return map.path == "[vdso]"; });
  for (const MemoryMap& map : maps) {
    if (!map.executable || map.path.empty()) continue;
    Bytes code(map.range.size());
    code.resize(memory.read_some(map.range.begin, code));
    const size_t offset = as_text(code).find(as_text(bytes_of(kSystemCallOpcode)));
    if (offset == std::string_view::npos) continue;
    system_call_instruction = map.range.begin + offset;
    return system_call_instruction;
  }
  return error("target.ended", {{"pid", task}});
}

Result<std::unique_ptr<RemoteCalls>> RemoteCalls::borrow(Thread& thread, RemoteSpace& space, Waiter& waiter) {
  const std::optional<TaskStatus> status = read_status(thread.tid);
  if (!status) return error("target.ended", {{"pid", thread.pid}});
  WEFT_TRY(space.find_system_call_instruction(thread.tid));
  const bool suspend = status->seccomp_mode != 0 && has_unknown_filter(thread.tid);
  if (suspend && !thread.suspend_seccomp(true)) return error("target.seccomp", {{"pid", thread.pid}});
  return std::unique_ptr<RemoteCalls>(new RemoteCalls(thread, space, waiter, suspend));
}

RemoteCalls::RemoteCalls(Thread& thread, RemoteSpace& space, Waiter& waiter, bool seccomp_suspended)
    : thread_(thread),
      space_(space),
      waiter_(waiter),
      saved_registers_(thread.registers()),
      saved_mask_(thread.signal_mask()),
      seccomp_suspended_(seccomp_suspended) {
  abort_restartable_sequence();
  thread_.set_signal_mask(~uint64_t{0});
}

// The thread must end in a signal-delivery stop: only on its way out of one does the kernel restart an
// interrupted call, or take a signal to pass on.
RemoteCalls::~RemoteCalls() {
  if (has_run_) {
    thread_.set_signal_mask(~signal_bit(SIGTRAP));
    thread_.send_signal(SIGTRAP);
    if (!run_until(Event::Kind::signal)) return;
  }
  thread_.registers() = saved_registers_;
  thread_.set_signal_mask(saved_mask_);
  if (seccomp_suspended_) thread_.suspend_seccomp(false);
}

// The kernel forgets the sequence once the thread runs anywhere else, so it would not abort it later.
void RemoteCalls::abort_restartable_sequence() {
  __ptrace_rseq_configuration area{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread_.tid, sizeof area, &area) <= 0) return;
  if (area.rseq_abi_pointer == 0) return;
  const auto current =
      space_.memory.read_value<uint64_t>(RuntimeAddress(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)));
  const auto sequence = space_.memory.read_value<rseq_cs>(RuntimeAddress(current.value_or(0)));
  if (sequence && saved_registers_.rip - sequence->start_ip < sequence->post_commit_offset) {
    saved_registers_.rip = sequence->abort_ip;
  }
}

Result<void> RemoteCalls::run_until(Event::Kind wanted) {
  has_run_ = true;
  for (int signal = 0;;) {
    thread_.run(PTRACE_SYSCALL, signal);
    const Event event = waiter_.wait_for(thread_.tid);
    if (event.kind == Event::Kind::gone) return error("target.ended", {{"pid", thread_.pid}});
    thread_.note_stop(event);
    signal = event.kind == Event::Kind::signal ? event.signal : 0;
    if (signal == SIGSTOP) continue;  // it cannot be blocked
    if (event.kind == wanted) return {};
    if (signal != 0) return error("target.call_faulted", {{"signal", signal}});
  }
}

Registers RemoteCalls::fresh_registers() const {
  Registers registers = saved_registers_;
  registers.orig_rax = kNoCall;
  registers.eflags &= ~kDirectionFlag;
  return registers;
}

Result<uint64_t> RemoteCalls::system_call(std::string_view name, long number,
                                          std::initializer_list<uint64_t> arguments) {
  static constexpr std::array kOrder = {Register::rdi, Register::rsi, Register::rdx,
                                        Register::r10, Register::r8,  Register::r9};
  Registers& registers = thread_.registers() = fresh_registers();
  registers.rip = space_.system_call_instruction.value;
  registers.rax = static_cast<uint64_t>(number);
  for (size_t index = 0; const uint64_t argument : arguments)
    register_in(registers, kOrder.at(index++)) = argument;
  WEFT_TRY(run_until(Event::Kind::system_call));
  WEFT_TRY(run_until(Event::Kind::system_call));
  const auto result = static_cast<int64_t>(thread_.registers().rax);
  if (result < 0 && result > -4096) {
    return error("target.call_failed", {{"call", name}, {"errno", Errno{static_cast<int>(-result)}}});
  }
  return static_cast<uint64_t>(result);
}

Result<void> RemoteCalls::unmap(RuntimeRange range) {
  WEFT_TRY(system_call("munmap", SYS_munmap, {range.begin.value, range.size()}));
  return {};
}

// The function returns to the `syscall` instruction, which stops the thread and raises no signal.
Result<uint64_t> RemoteCalls::call_function(RuntimeAddress function) {
  const RuntimeAddress frame(round_down(saved_registers_.rsp - kRedZoneAndLoan, 16) - 8);
  WEFT_TRY(space_.memory.write(frame, bytes_of(space_.system_call_instruction)));
  Registers& registers = thread_.registers() = fresh_registers();
  registers.rip = function.value;
  registers.rsp = frame.value;

  const Bytes vectors = read_vector_state(thread_.tid);
  thread_.set_signal_mask(~kProbeSignals);
  Result<void> outcome = run_until(Event::Kind::system_call);
  while (outcome && thread_.pc() != space_.system_call_instruction + kSystemCallLength) {
    outcome = run_until(Event::Kind::system_call);
  }
  thread_.set_signal_mask(~uint64_t{0});
  write_vector_state(thread_.tid, vectors);
  WEFT_TRY(outcome);

  const uint64_t result = std::exchange(thread_.registers().orig_rax, SYS_getpid);
  WEFT_TRY(run_until(Event::Kind::system_call));
  return result;
}

Result<RuntimeAddress> RemoteCalls::lend(ByteView bytes) {
  const RuntimeAddress address(round_down(saved_registers_.rsp - kRedZoneAndLoan, 16));
  WEFT_TRY(space_.memory.write(address, bytes));
  return address;
}

}  // namespace weft::process

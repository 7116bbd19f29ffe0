#include "process/death_watch.h"

#include "base/clock.h"
#include "process/body_frames.h"

namespace weft::process {
namespace {

constexpr size_t kMostStackBytesAtDeath = 1 << 20;

// After an overflow, the stack pointer is below the stack.
void copy_last_stack(const Memory& memory, RuntimeAddress top, Died& death) {
  death.stack.resize(kMostStackBytesAtDeath);
  size_t size = 0;
  for (RuntimeAddress begin = top; size == 0 && begin - top < kMostStackBytesAtDeath;) {
    death.stack_begin = begin;
    size = memory.read_some(begin, death.stack);
    begin = RuntimeAddress(round_up(begin.value + 1, kPageSize));
  }
  death.stack.resize(size);
}

void describe_fatal_signal(const siginfo_t& info, Died& death) {
  constexpr uint64_t kNamingAddress =
      signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE);
  if (info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE) {
    death.sender = info.si_pid;
  } else if (info.si_code > 0 && info.si_code != SI_KERNEL &&
             (kNamingAddress & signal_bit(info.si_signo)) != 0) {
    death.fault_address = RuntimeAddress(reinterpret_cast<uint64_t>(info.si_addr));
  }
}

}  // namespace

void DeathWatch::note_delivery(const Thread& thread) {
  last_deliveries_[thread.pending_signal->si_signo] = {thread.tid, read_ticks(), *thread.pending_signal};
}

// Every thread comes here. No thread takes SIGKILL, so the main one stands for the process.
void DeathWatch::on_killed(pid_t tid, int signal) {
  if (tracee_.has_ended || has_reported_death_ || tracee_.threads.at(tid).pid != tracee_.pid) return;
  const auto delivery = last_deliveries_.find(signal);
  const bool was_taken = delivery != last_deliveries_.end() && tracee_.owns(delivery->second.tid);
  const pid_t chosen = was_taken ? delivery->second.tid : tracee_.pid;
  if (tid != chosen && tracee_.owns(chosen)) return;
  has_reported_death_ = true;

  Died death{tracee_.id, tracee_.pid, tid, was_taken ? delivery->second.ticks : read_ticks(), signal};
  if (was_taken) describe_fatal_signal(delivery->second.info, death);
  if (Registers registers{}; ptrace(PTRACE_GETREGS, tid, nullptr, &registers) == 0) {
    tracee_.threads.at(tid).leave_step(registers);
    if (tracee_.installation) {
      return_to_probe_entry(tracee_.code(), tracee_.space.memory, registers);
      registers = tracee_.installation->program_registers(registers, tracee_.space.memory);
    }
    for (size_t number = 0; number < kRegisterNames.size(); number++)
      death.registers.push_back(register_in(registers, static_cast<Register>(number)));
    death.registers.insert(death.registers.end(), {registers.rip, registers.eflags});
    copy_last_stack(tracee_.space.memory, RuntimeAddress(registers.rsp), death);
  }
  tracee_.report(death);
}

}  // namespace weft::process

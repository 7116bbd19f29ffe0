// What is left of a thread that a signal has ended. It is read on the thread's way out, after any core dump,
// so nothing about the death changes.
#include <sys/wait.h>

#include <algorithm>

#include "base/clock.h"
#include "process/body_frames.h"
#include "process/target.h"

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

// The main thread is normally the last to look at the code, since it ends with its process.
void Target::on_exit(pid_t tid, int status) {
  if (host_.reports_deaths && WIFSIGNALED(status)) on_killed(tid, WTERMSIG(status));
  if (!ending_ && (tid == pid_ || !owns(pid_))) report_lost_edits(tid);
}

// Every thread comes here. No thread takes SIGKILL, so the main one stands for the process.
void Target::on_killed(pid_t tid, int signal) {
  if (has_ended_ || has_reported_death_ || threads_.at(tid).pid != pid_) return;
  const auto delivery = last_deliveries_.find(signal);
  const bool was_taken = delivery != last_deliveries_.end() && owns(delivery->second.tid);
  const pid_t chosen = was_taken ? delivery->second.tid : pid_;
  if (tid != chosen && owns(chosen)) return;
  has_reported_death_ = true;

  Died death{id_, pid_, tid, was_taken ? delivery->second.ticks : read_ticks(), signal};
  if (was_taken) describe_fatal_signal(delivery->second.info, death);
  if (Registers registers{}; ptrace(PTRACE_GETREGS, tid, nullptr, &registers) == 0) {
    threads_.at(tid).leave_step(registers);
    if (installation_) {
      return_to_probe_entry(installation_->code(), space_.memory, registers);
      registers = installation_->program_registers(registers, space_.memory);
    }
    for (size_t number = 0; number < kRegisterNames.size(); number++)
      death.registers.push_back(register_in(registers, static_cast<Register>(number)));
    death.registers.insert(death.registers.end(), {registers.rip, registers.eflags});
    copy_last_stack(space_.memory, RuntimeAddress(registers.rsp), death);
  }
  host_.report(death);
}

}  // namespace weft::process

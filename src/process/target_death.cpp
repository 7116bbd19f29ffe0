// What is left of a thread that a signal has ended. It is read on the thread's way out, after any core dump,
// so nothing about the death changes.
#include <sys/wait.h>

#include <algorithm>

#include "base/clock.h"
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

// From a subroutine, whose own frames are small, to the body that called it.
const layout::Body* return_to_body(const CodeMap& code, const Memory& memory, Registers& registers) {
  constexpr uint64_t kDeepestSubroutines = 512;
  if (const layout::Body* body = code.body_at(RuntimeAddress(registers.rip))) return body;
  for (uint64_t place = registers.rsp; place < registers.rsp + kDeepestSubroutines; place += sizeof place) {
    const uint64_t word = memory.read_value<uint64_t>(RuntimeAddress(place)).value_or(0);
    if (const layout::Body* body = code.body_at(RuntimeAddress(word))) {
      registers.rip = word;
      registers.rsp = place + sizeof place;
      return body;
    }
  }
  return nullptr;
}

// Undoes as much of codegen::SavedState's prologue as has run.
void undo_prologue(std::string_view prologue, const Memory& memory, Registers& registers) {
  constexpr std::string_view kSkipRedZone = "\x48\x8d\x64\x24\x80";
  constexpr std::string_view kSaveFlags = "\x9f\x0f\x90\xc0";
  constexpr uint64_t kRedZoneSize = 128;
  const bool skips_red_zone = prologue.starts_with(kSkipRedZone);
  prologue.remove_prefix(skips_red_zone ? kSkipRedZone.size() : 0);
  std::vector<Register> pushed;
  while (!prologue.empty()) {
    if (prologue.starts_with(kSaveFlags)) prologue.remove_prefix(kSaveFlags.size());
    const size_t prefix = prologue.starts_with('\x41') ? 1 : 0;
    if (prologue.size() <= prefix || (prologue[prefix] & ~7) != 0x50) break;
    pushed.push_back(static_cast<Register>(8 * prefix + (prologue[prefix] & 7)));
    prologue.remove_prefix(prefix + 1);
  }
  for (; !pushed.empty(); pushed.pop_back(), registers.rsp += sizeof(uint64_t))
    register_in(registers, pushed.back()) =
        memory.read_value<uint64_t>(RuntimeAddress(registers.rsp)).value_or(0);
  registers.rsp += skips_red_zone ? kRedZoneSize : 0;
}

// A probe reaches deeper than its function, so a stack that runs out is likely to do so there.
void return_to_probe_entry(const CodeMap& code, const Memory& memory, Registers& registers) {
  constexpr uint64_t kLongestPrologue = 64;
  if (!code.is_in_probe(RuntimeAddress(registers.rip))) return;
  Registers in_body = registers;
  const layout::Body* body = return_to_body(code, memory, in_body);
  if (body == nullptr) return;
  const RuntimeAddress pc =
      body->is_in_guard(RuntimeAddress(in_body.rip)) ? body->prologue : RuntimeAddress(in_body.rip);
  if (pc > body->epilogue || (pc > body->twin && pc < body->prologue)) return;
  const Result<Bytes> prologue = memory.read(body->prologue, std::min(pc - body->prologue, kLongestPrologue));
  if (!prologue) return;
  undo_prologue(as_text(*prologue), memory, in_body);
  registers = in_body;
  registers.rip = body->entry.value;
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

#include "threads/reader.h"

#include <set>
#include <sstream>

#include "process/thread_stat.h"

namespace weft::threads {
namespace {

constexpr size_t kMostPositions = 256;

// For a thread that sleeps outside any call, as in a page fault, /proc has -1 in place of one.
std::optional<stacks::Unwinder::Registers> registers_outside_call(pid_t tid) {
  const Result<std::string> line = read_file(process::proc_path(tid, "syscall"));
  std::istringstream fields(line ? *line : "");
  int number = 0;
  stacks::Unwinder::Registers registers;
  const bool is_whole = static_cast<bool>(fields >> number >> std::hex >> registers.rsp >> registers.rip);
  return is_whole && number < 0 ? std::optional(registers) : std::nullopt;
}

}  // namespace

std::optional<std::pair<process::SystemCall, uint64_t>> call_slept_in(ThreadId thread) {
  auto slept_in = process::SystemCall::slept_in(thread.pid, thread.tid);
  if (slept_in) slept_in->first.number = slept_in->first.number_before_restart(slept_in->second);
  return slept_in;
}

// Returns false if only a stop can tell more.
bool Reader::read_asleep(Look& look) {
  const std::optional<process::ThreadTimes> before = process::read_thread_times(look.tid);
  const auto slept_in = call_slept_in(look);
  const std::optional<Registers> registers =
      slept_in ? Registers{.rsp = slept_in->first.stack_pointer, .rip = slept_in->second}
               : registers_outside_call(look.tid);
  if (!registers) return false;
  if (slept_in) look.call = slept_in->first;
  if (look.state == Look::State::running) look.state = Look::State::blocked;
  Seen& seen = seen_[look.tid];
  seen.stack_pointer = registers->rsp;
  LiveCode& code = code_of(look.pid);
  const RuntimeRange mapping = code.mapping_at(registers->rsp);
  const uint64_t size = mapping.size() != 0 ? mapping.end.value - registers->rsp : UINT64_MAX;
  const Bytes copy = copy_stack(look.tid, registers->rsp, std::min<uint64_t>(size, limits_.stack_bytes));
  if (before != process::read_thread_times(look.tid)) {
    look.stack = {{registers->rip}};
    return false;
  }
  look.stack = code.unwind(copy, *registers, limits_.frames);
  if (!look.stack.is_cut || !look.stack.used_other_registers) return true;
  const auto known = seen.registers.find({registers->rsp, look.stack.frames});
  if (known == seen.registers.end()) return false;
  look.stack = code.unwind(copy, {known->second.rbx, known->second.rbp, registers->rsp, registers->rip},
                           limits_.frames);
  return true;
}

void Reader::take_copy(Look& look, const Stopper::Copy& copy) {
  Seen& seen = seen_[look.tid];
  const bool has_moved = std::exchange(seen.stack_pointer, copy.registers.rsp) != copy.registers.rsp;
  if (look.state != Look::State::stopped && (has_moved || !look.call || !copy.woken_call)) {
    look.state = copy.woken_call ? Look::State::blocked : Look::State::running;
    look.call = copy.woken_call;
    if (look.call) look.call->number = look.call->number_before_restart(copy.registers.rip);
  }
  LiveCode& code = code_of(look.pid);
  look.was_queued = copy.was_queued;
  look.thread_pointer = copy.thread_pointer;
  look.stack = code.unwind(copy.stack, copy.registers, copy.is_32_bit ? 1 : limits_.frames);
  if (!look.call || !look.stack.used_other_registers) return;
  if (seen.registers.size() == kMostPositions) seen.registers.clear();
  const Registers in_proc{.rsp = copy.registers.rsp, .rip = copy.registers.rip};
  seen.registers[{in_proc.rsp, code.unwind(copy.stack, in_proc, limits_.frames).frames}] = copy.registers;
}

std::vector<Look> Reader::look_at(std::span<const ThreadId> threads, bool needs_thread_pointers) {
  std::vector<Look> looks;
  std::vector<Stopper::Request> requests;
  std::set<pid_t> with_fresh_maps;
  for (const ThreadId& thread : threads) {
    std::optional<process::ThreadStat> stat = process::read_thread_stat(thread.pid, thread.tid);
    if (!stat || stat->state == 'Z' || stat->state == 'X') continue;
    LiveCode& code = code_of(thread.pid);
    Seen& seen = seen_[thread.tid];
    if (std::exchange(seen.layout, stat->layout) != stat->layout && with_fresh_maps.insert(thread.pid).second)
      code.read_maps();
    Look& look = looks.emplace_back(Look{thread, std::move(stat->name)});
    if (stat->state == 'T') look.state = Look::State::stopped;
    const bool is_read = read_asleep(look) && !needs_thread_pointers;
    // In an uninterruptible sleep, it would not stop.
    if (!is_read && (stat->state != 'D' || look.state == Look::State::running))
      requests.push_back({thread.pid, thread.tid, code.mapping_at(seen.stack_pointer), limits_.stack_bytes});
  }
  const std::map<pid_t, Stopper::Copy> copies = stopper_->copy(requests, limits_.patience_ms);
  for (Look& look : looks) {
    if (const auto copy = copies.find(look.tid); copy != copies.end()) take_copy(look, copy->second);
  }
  return looks;
}

}  // namespace weft::threads

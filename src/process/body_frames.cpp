#include "process/body_frames.h"

#include <algorithm>

namespace weft::process {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSkipRedZone = "\x48\x8d\x64\x24\x80";
constexpr std::string_view kReturnToRedZone = "\x48\x8d\xa4\x24\x80\0\0\0"sv;
constexpr std::string_view kSaveFlags = "\x9f\x0f\x90\xc0";
constexpr std::string_view kRestoreOverflow = "\x04\x7f";
constexpr std::string_view kRestoreOtherFlags = "\x9e";
constexpr char kPushOpcode = 0x50;
constexpr char kPopOpcode = 0x58;
constexpr uint64_t kLongestPrologue = 64;

bool skip(std::string_view& instructions, std::string_view expected) {
  if (!instructions.starts_with(expected)) return false;
  instructions.remove_prefix(expected.size());
  return true;
}

std::optional<Register> skip_with_register(std::string_view& instructions, char opcode) {
  const size_t prefix = instructions.starts_with('\x41') ? 1 : 0;
  if (instructions.size() <= prefix || (instructions[prefix] & ~7) != opcode) return std::nullopt;
  const auto name = static_cast<Register>(8 * prefix + (instructions[prefix] & 7));
  instructions.remove_prefix(prefix + 1);
  return name;
}

// The top of a stack, read at once.
class StackTop {
 public:
  StackTop(const Memory& memory, Registers& registers) : registers_(registers), begin_(registers.rsp) {
    std::ignore = memory.read_some(RuntimeAddress(begin_), bytes_);
  }

  uint64_t pop() {
    registers_.rsp += sizeof(uint64_t);
    return read_at<uint64_t>(bytes_, registers_.rsp - sizeof(uint64_t) - begin_).value_or(0);
  }

 private:
  Registers& registers_;
  uint64_t begin_;
  std::array<uint8_t, 512> bytes_{};
};

void run_epilogue(std::string_view instructions, StackTop& stack, Registers& registers) {
  constexpr uint64_t kOverflowFlag = 0x800;
  constexpr uint64_t kFlagsInAh = 0xd5;
  while (true) {
    if (const std::optional<Register> name = skip_with_register(instructions, kPopOpcode)) {
      register_in(registers, *name) = stack.pop();
    } else if (skip(instructions, kRestoreOverflow)) {
      registers.eflags = (registers.eflags & ~kOverflowFlag) | ((registers.rax & 1) != 0 ? kOverflowFlag : 0);
    } else if (skip(instructions, kRestoreOtherFlags)) {
      registers.eflags = (registers.eflags & ~kFlagsInAh) | ((registers.rax >> 8) & kFlagsInAh);
    } else {
      break;
    }
  }
  if (instructions.starts_with(kReturnToRedZone)) registers.rsp += kRedZoneSize;
}

// Undoes as much of it as has run.
void undo_prologue(std::string_view instructions, const Memory& memory, Registers& registers) {
  const bool skips_red_zone = skip(instructions, kSkipRedZone);
  std::vector<Register> pushed;
  while (true) {
    skip(instructions, kSaveFlags);
    const std::optional<Register> name = skip_with_register(instructions, kPushOpcode);
    if (!name) break;
    pushed.push_back(*name);
  }
  for (StackTop stack(memory, registers); !pushed.empty(); pushed.pop_back())
    register_in(registers, pushed.back()) = stack.pop();
  registers.rsp += skips_red_zone ? kRedZoneSize : 0;
}

const layout::Body* leave_wait(const CodeMap& code, const Memory& memory, StackTop& stack,
                               Registers& registers) {
  for (const Register name : layout::kSavedInWait) register_in(registers, name) = stack.pop();
  const RuntimeAddress return_address(stack.pop());
  const layout::Body* body = code.body_at(return_address);
  const Result<Bytes> next = memory.read(return_address, kReturnToRedZone.size());
  if (body == nullptr || !next) return nullptr;
  if (as_text(*next) == kReturnToRedZone) registers.rsp += kRedZoneSize;
  registers.rip = body->epilogue.value;
  registers.orig_rax = ~0ULL;  // its nap is not to be restarted
  return body;
}

}  // namespace

const layout::Body* leave_body(const CodeMap& code, const Memory& memory, Registers& registers) {
  const RuntimeAddress pc(registers.rip);
  const layout::Body* body = code.body_at(pc);
  if (body != nullptr && body->is_in_guard(pc)) {
    registers.rip = body->entry.value;
    return body;
  }
  if (body != nullptr ? pc < body->epilogue : !code.is_in_wait(pc)) return nullptr;

  Registers after = registers;
  StackTop stack(memory, after);
  if (body == nullptr) body = leave_wait(code, memory, stack, after);
  if (body == nullptr) return nullptr;
  Bytes rest(body->code.end.value - after.rip);
  if (memory.read_some(RuntimeAddress(after.rip), rest) != rest.size()) return nullptr;
  run_epilogue(as_text(rest), stack, after);
  after.rip = body->code.end.value;
  registers = after;
  return body;
}

std::vector<ProbeCaller> probe_callers(const CodeMap& code, const Memory& memory, uint64_t stack_pointer) {
  std::array<uint64_t, 64> words{};
  std::ignore =
      memory.read_some(RuntimeAddress(stack_pointer), {reinterpret_cast<uint8_t*>(&words), sizeof words});
  std::vector<ProbeCaller> callers;
  for (const uint64_t word : words) {
    stack_pointer += sizeof word;
    if (code.is_in_probe(RuntimeAddress(word))) callers.push_back({RuntimeAddress(word), stack_pointer});
  }
  return callers;
}

// A probe reaches deeper than its function, so a stack that runs out is likely to do so there.
void return_to_probe_entry(const CodeMap& code, const Memory& memory, Registers& registers) {
  if (!code.is_in_probe(RuntimeAddress(registers.rip)) || leave_body(code, memory, registers) != nullptr)
    return;
  ProbeCaller place{RuntimeAddress(registers.rip), registers.rsp};
  for (const ProbeCaller& caller : probe_callers(code, memory, registers.rsp)) {
    if (code.body_at(place.return_address) == nullptr) place = caller;
  }
  const layout::Body* body = code.body_at(place.return_address);
  if (body == nullptr) return;
  // For a cold path the distance wraps round, and all of the prologue has run.
  const Result<Bytes> prologue =
      memory.read(body->prologue, std::min(place.return_address - body->prologue, kLongestPrologue));
  if (!prologue) return;
  registers.rsp = place.stack_pointer;
  undo_prologue(as_text(*prologue), memory, registers);
  registers.rip = body->entry.value;
}

}  // namespace weft::process

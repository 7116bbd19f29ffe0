#include "patch/relocator.h"

#include "base/x86_64.h"
#include "patch/operands.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;

constexpr int32_t kSlot = 8;
constexpr uint8_t kNearJumpSize = 5;
constexpr uint8_t kFarJumpSize = 14;
constexpr uint8_t kLongestInstruction = 15;
// The operation of opcode 0xff is in bits 3 to 5 of the ModRM byte.
constexpr uint8_t kOperationJump = 4;
constexpr uint8_t kOperationPush = 6;

// A call's operand under another operation. Branch prefixes mean nothing there, so they become `ds`.
Bytes with_operation(ByteView call, uint8_t operation) {
  const Operands operands(call);
  const auto& raw = operands.instruction().raw;
  Bytes bytes(call.begin(), call.end());
  bytes[raw.modrm.offset] =
      static_cast<uint8_t>((bytes[raw.modrm.offset] & 0xc7U) | (unsigned{operation} << 3U));
  for (size_t index = 0; index < raw.prefix_count; index++) {
    if (bytes[index] == 0xf2 || bytes[index] == 0xf3 || bytes[index] == 0x66) bytes[index] = 0x3e;
  }
  return bytes;
}

struct Rebased {
  Bytes bytes;
  Register base;
};

// The instruction with [base] for its RIP-relative operand, where it has no other use for `base`.
std::optional<Rebased> rebase(ByteView original) {
  const Operands operands(original);
  if (operands.mentions(Register::rsp)) return std::nullopt;
  const auto& raw = operands.instruction().raw;
  for (const Register low : {Register::rsi, Register::rdi, Register::rbx, Register::rbp, Register::rcx}) {
    Bytes bytes(original.begin(), original.end());
    uint8_t& modrm = bytes[raw.modrm.offset];
    modrm = static_cast<uint8_t>(0x80U | (modrm & 0x38U) | static_cast<unsigned>(low));
    std::memset(&bytes[raw.disp.offset], 0, sizeof(int32_t));
    // A prefix bit that meant nothing before may now select r8 to r15, so ask the decoder.
    const Operands changed(bytes);
    for (const ZydisDecodedOperand& operand : changed.all()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.encoding != ZYDIS_OPERAND_ENCODING_MODRM_RM)
        continue;
      const auto base = general_register(operand.mem.base);
      if (base && !operands.mentions(*base)) return Rebased{bytes, *base};
    }
  }
  return std::nullopt;
}

bool is_full_push(ByteView bytes) {
  const Operands operands(bytes);
  return operands.mnemonic() == ZYDIS_MNEMONIC_PUSH && operands.instruction().operand_width == 64;
}

// For the opcodes that hold a register in their low bits.
Bytes with_register(uint8_t opcode, Register reg, uint8_t rex = 0x40) {
  const auto number = static_cast<unsigned>(reg);
  return {static_cast<uint8_t>(rex | (number >> 3U)), static_cast<uint8_t>(opcode | (number & 7U))};
}

}  // namespace

layout::ProgramPoint point_after_branch(const Destination& destination, LoadBias bias) {
  return {.address = bias.to_runtime(destination.address), .call_probes_ran = destination.skips_call_body};
}

bool can_move_far(const Instruction& instruction, ByteView bytes) {
  return !instruction.is_rip_relative() || instruction.kind == Kind::indirect_call ||
         instruction.kind == Kind::indirect_jump || is_full_push(bytes) || rebase(bytes);
}

layout::ProgramPoint Relocator::at(const Instruction& instruction) const {
  return {bias_.to_runtime(instruction.address), true};
}

layout::ProgramPoint Relocator::after(const Instruction& instruction) const {
  return {bias_.to_runtime(instruction.end()), false};
}

bool Relocator::is_near(const Destination& destination, RuntimeAddress jump) const {
  const RuntimeAddress target = bias_.to_runtime(destination.address);
  return destination.is_copy ||
         (distance_to(target, jump) && distance_to(target, jump + kLongestInstruction));
}

void Relocator::write_distance(const Destination& destination) {
  const RuntimeAddress end = writer_.here() + sizeof(int32_t);
  writer_.raw(bytes_of(static_cast<int32_t>(bias_.to_runtime(destination.address) - end)));
  if (destination.is_copy) links_.push_back({end, destination});
}

void Relocator::jump(const Standing& standing, const Destination& destination) {
  if (is_near(destination, writer_.here())) {
    writer_.instruction(standing, {0xe9});
    write_distance(destination);
  } else {
    writer_.instruction(standing, {0xff, 0x25, 0, 0, 0, 0});  // jmp *0(%rip)
    writer_.raw(bytes_of(bias_.to_runtime(destination.address).value));
  }
}

void Relocator::move_jump(const Instruction& branch, ByteView bytes, const Destination& destination) {
  if (branch.kind == Kind::jump) return jump({at(branch)}, destination);
  if (branch.kind == Kind::conditional_jump && is_near(destination, writer_.here())) {
    writer_.instruction({at(branch)}, {0x0f, static_cast<uint8_t>(0x80U | condition_code(bytes))});
    return write_distance(destination);
  }
  // The short form leads to a jump that reaches, and the other case hops over that.
  constexpr uint8_t kHopSize = 2;
  if (branch.kind == Kind::conditional_jump) {
    writer_.instruction({at(branch)}, {static_cast<uint8_t>(0x70U | condition_code(bytes)), kHopSize});
  } else {
    writer_.instruction({at(branch)}, bytes.first(bytes.size() - 1));
    writer_.raw(bytes_of(kHopSize));
  }
  const bool near = is_near(destination, writer_.here() + kHopSize);
  writer_.instruction({after(branch)}, {0xeb, near ? kNearJumpSize : kFarJumpSize});
  jump({point_after_branch(destination, bias_)}, destination);
}

Result<void> Relocator::move(const Instruction& instruction, ByteView bytes, const Destination& callee) {
  if (instruction.is_call()) {
    move_call(instruction, bytes, callee);
  } else if (!copy_if_near({at(instruction)}, instruction, bytes)) {
    return move_far(instruction, bytes);
  }
  return {};
}

bool Relocator::copy_if_near(const Standing& standing, const Instruction& instruction, ByteView bytes) {
  if (!instruction.is_rip_relative()) {
    writer_.instruction(standing, bytes);
    return true;
  }
  const auto distance = distance_to(bias_.to_runtime(instruction.target), writer_.here() + bytes.size());
  if (!distance) return false;
  const size_t offset = Operands(bytes).instruction().raw.disp.offset;
  writer_.instruction(standing, bytes.first(offset));
  writer_.raw(bytes_of(*distance));
  writer_.raw(bytes.subspan(offset + sizeof(int32_t)));
  return true;
}

// Pushes the program's own return address, so that the stack never shows generated code.
void Relocator::move_call(const Instruction& call, ByteView bytes, const Destination& callee) {
  const Standing before{at(call)};
  const Standing pushed{at(call), kSlot};
  const Operands operands(bytes);
  const bool reads_stack =
      operands.is_memory(0) && (general_register(operands[0].mem.base) == Register::rsp ||
                                general_register(operands[0].mem.base) == Register::rbp);
  if (reads_stack) {
    // The target is fetched before rsp moves, into the callee's part of the stack.
    writer_.instruction(before, with_operation(bytes, kOperationPush));
    writer_.instruction(pushed, {0x8f, 0x44, 0x24, 0xf0});  // pop -16(%rsp)
  }
  writer_.instruction(before, {0xff, 0x35, 0, 0, 0, 0});  // push return_address(%rip)
  const RuntimeAddress push_end = writer_.here();
  if (call.kind == Kind::call) {
    jump(pushed, callee);
  } else if (reads_stack) {
    writer_.instruction(pushed, {0xff, 0x64, 0x24, 0xf8});  // jmp *-8(%rsp)
  } else if (!copy_if_near(pushed, call, with_operation(bytes, kOperationJump))) {
    jump_through_far_pointer(pushed, call.target);
  }
  writer_.link(push_end, writer_.here());
  writer_.raw(bytes_of(bias_.to_runtime(call.end()).value));
}

void Relocator::add_to_rsp(const Standing& standing, int32_t amount) {
  writer_.instruction(standing, {0x48, 0x8d, 0xa4, 0x24});  // lea amount(%rsp),%rsp
  writer_.raw(bytes_of(amount));
}

// Steps `gap` bytes down the stack, saves the register there, and loads it with an address.
void Relocator::borrow(Standing& standing, int32_t gap, Register reg, FileAddress value) {
  add_to_rsp(standing, -gap);
  standing.stack_adjustment += gap;
  writer_.instruction(standing, with_register(0x50, reg));  // push
  standing.stack_adjustment += kSlot;
  standing.saved_register = reg;
  writer_.instruction(standing, with_register(0xb8, reg, 0x48));  // movabs
  writer_.raw(bytes_of(bias_.to_runtime(value).value));
}

// Leaves rsp one slot below the red zone, and what is stored at `address` in slot(%rsp).
void Relocator::load_far_onto_stack(Standing& standing, FileAddress address, int32_t slot) {
  borrow(standing, kRedZoneSize + kSlot, Register::rax, address);
  writer_.instruction(standing, {0x48, 0x8b, 0x00});        // mov (%rax),%rax
  writer_.instruction(standing, {0x48, 0x89, 0x84, 0x24});  // mov %rax,slot+8(%rsp)
  writer_.raw(bytes_of(slot + kSlot));
  writer_.instruction(standing, {0x58});  // pop %rax
  standing.stack_adjustment -= kSlot;
  standing.saved_register.reset();
}

void Relocator::jump_through_far_pointer(Standing standing, FileAddress pointer) {
  load_far_onto_stack(standing, pointer, 0);
  writer_.instruction(standing, {0xc2, kRedZoneSize, 0});  // ret $128
}

Result<void> Relocator::move_far(const Instruction& instruction, ByteView bytes) {
  Standing standing{at(instruction)};
  if (instruction.kind == Kind::indirect_jump) {
    jump_through_far_pointer(standing, instruction.target);
    return {};
  }
  if (is_full_push(bytes)) {
    load_far_onto_stack(standing, instruction.target, kRedZoneSize);
    add_to_rsp(standing, kRedZoneSize);
    return {};
  }
  const auto rebased = rebase(bytes);
  if (!rebased) return error("site.cannot_move_far", {{"address", Hex{instruction.address.value}}});
  borrow(standing, kRedZoneSize, rebased->base, instruction.target);
  writer_.instruction(standing, rebased->bytes);
  standing.point = after(instruction);
  writer_.instruction(standing, with_register(0x58, rebased->base));  // pop
  add_to_rsp({after(instruction), kRedZoneSize}, kRedZoneSize);
  return {};
}

}  // namespace weft::patch

#include "patch/dead_state.h"

#include <algorithm>

#include "patch/operands.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;

// The status flags at their places in rflags, and above them a bit for each register.
using Bits = uint32_t;

constexpr Bits bit(Register reg) { return Bits{1} << (16 + static_cast<unsigned>(reg)); }

constexpr Bits kStatusFlags = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
                              ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;
constexpr std::array kCallerSaved = {Register::rax, Register::rcx, Register::rdx,
                                     Register::rsi, Register::rdi, Register::r8,
                                     Register::r9,  Register::r10, Register::r11};
constexpr int kMostInstructions = 20;

struct Effect {
  Bits read = 0;
  Bits overwritten = 0;
};

// Only instructions that always write are listed: not shifts, whose count may be zero.
Bits flags_overwritten(ZydisMnemonic mnemonic) {
  switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_COMISD:
    case ZYDIS_MNEMONIC_COMISS:
    case ZYDIS_MNEMONIC_UCOMISD:
    case ZYDIS_MNEMONIC_UCOMISS:
      return kStatusFlags;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
      return kStatusFlags & ~Bits{ZYDIS_CPUFLAG_CF};
    default:
      return 0;
  }
}

// Likewise: not cmov, and not bsf or tzcnt, which may leave their result alone.
bool always_writes_first_operand(ZydisMnemonic mnemonic) {
  constexpr std::array kListed = {ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX,    ZYDIS_MNEMONIC_MOVSX,
                                  ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_LEA,      ZYDIS_MNEMONIC_POP,
                                  ZYDIS_MNEMONIC_IMUL,   ZYDIS_MNEMONIC_MOVD,     ZYDIS_MNEMONIC_MOVQ,
                                  ZYDIS_MNEMONIC_CDQ,    ZYDIS_MNEMONIC_PMOVMSKB, ZYDIS_MNEMONIC_CQO};
  return std::ranges::find(kListed, mnemonic) != kListed.end();
}

bool clears_register(const Operands& operands) {
  return (operands.mnemonic() == ZYDIS_MNEMONIC_XOR || operands.mnemonic() == ZYDIS_MNEMONIC_SUB) &&
         operands.register_at(0) && operands.register_at(1) && operands[0].size >= 32 &&
         operands[0].reg.value == operands[1].reg.value;
}

Effect effect_of(const Operands& operands) {
  const ZydisDecodedInstruction& instruction = operands.instruction();
  const ZydisInstructionCategory category = instruction.meta.category;
  if (category == ZYDIS_CATEGORY_SYSTEM || category == ZYDIS_CATEGORY_SGX || category == ZYDIS_CATEGORY_VTX) {
    return {.read = ~Bits{0}};
  }
  Effect effect{.overwritten = flags_overwritten(operands.mnemonic())};
  if (instruction.cpu_flags != nullptr) effect.read = instruction.cpu_flags->tested & kStatusFlags;
  if (operands.mnemonic() == ZYDIS_MNEMONIC_PUSHFQ || operands.mnemonic() == ZYDIS_MNEMONIC_PUSHF) {
    effect.read = kStatusFlags;
  }
  if (clears_register(operands)) return {0, effect.overwritten | bit(*operands.register_at(0))};
  for (const ZydisDecodedOperand& operand : operands.all()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      if (const auto base = general_register(operand.mem.base)) effect.read |= bit(*base);
      if (const auto index = general_register(operand.mem.index)) effect.read |= bit(*index);
    } else if (const auto reg = operands.register_at(operand.id)) {
      const bool is_overwritten = operand.id == 0 && operand.actions == ZYDIS_OPERAND_ACTION_WRITE &&
                                  operand.size >= 32 && always_writes_first_operand(operands.mnemonic());
      (is_overwritten ? effect.overwritten : effect.read) |= bit(*reg);
    }
  }
  if (operands.mnemonic() == ZYDIS_MNEMONIC_XLAT) effect.read |= bit(Register::rax);
  return effect;
}

struct Analysis {
  const CodeStretch& stretch;
  FileAddress site;
  const std::function<bool(FileAddress)>& is_site;
  FileAddress last_seen = site;
  int budget = kMostInstructions;

  // What every path from `address` overwrites before it reads it.
  Bits dead_at(FileAddress address) {
    if (address - site >= kDeadStateReach || !stretch.range.contains(address) || budget-- <= 0) return 0;
    const Instruction& instruction = stretch.holding(address);
    if (instruction.address != address || (address != site && is_site(address))) return 0;
    last_seen = std::max(last_seen, address);
    if (instruction.is_direct_jump() && instruction.target <= address) return 0;
    switch (instruction.kind) {
      case Kind::nop:
      case Kind::endbr:
        return dead_at(instruction.end());
      case Kind::jump:
        return dead_at(instruction.target);
      case Kind::plain:
      case Kind::conditional_jump: {
        const Effect effect = effect_of(Operands(stretch.bytes_of(instruction)));
        Bits after = dead_at(instruction.end());
        if (after != 0 && instruction.kind == Kind::conditional_jump) after &= dead_at(instruction.target);
        return (after | effect.overwritten) & ~effect.read;
      }
      default:
        return 0;
    }
  }
};

}  // namespace

DeadStateFinding find_dead_state(const CodeStretch& stretch, FileAddress site,
                                 const std::function<bool(FileAddress)>& is_site) {
  Analysis analysis{stretch, site, is_site};
  const Bits dead = analysis.dead_at(site);
  DeadStateFinding finding{{.flags = (dead & kStatusFlags) == kStatusFlags}, site};
  for (const Register reg : kCallerSaved) {
    if ((dead & bit(reg)) != 0) finding.dead.registers.add(reg);
  }
  if (finding.dead.flags || finding.dead.registers != RegisterSet{}) finding.last_seen = analysis.last_seen;
  return finding;
}

}  // namespace weft::patch

#include "patch/instruction.h"

#include <algorithm>

#include "patch/operands.h"
#include "patch/shape_cache.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;
using Reference = Instruction::Reference;

const ZydisDecoder& decoder() {
  static const ZydisDecoder instance = [] {
    ZydisDecoder made;
    ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return made;
  }();
  return instance;
}

bool has_modrm(const ZydisDecodedInstruction& decoded) {
  return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0;
}

bool is_rip_relative(const ZydisDecodedInstruction& decoded) {
  return has_modrm(decoded) && decoded.raw.modrm.mod == 0 && decoded.raw.modrm.rm == 5 &&
         decoded.raw.disp.size == 32;
}

// A moved call pushes before it jumps, and may be started again in between.
bool push_could_change_target(ByteView call) {
  const Operands operands(call);
  if (!operands.is_memory(0)) return operands.register_at(0) == Register::rsp;
  const auto& memory = operands[0].mem;
  return general_register(memory.base) == Register::rsp &&
         (memory.disp.value < 0 || memory.index != ZYDIS_REGISTER_NONE);
}

Kind kind_of(const ZydisDecodedInstruction& decoded, ByteView bytes) {
  if (decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return Kind::fixed;
  if (is_rip_relative(decoded) && decoded.address_width != 64) return Kind::fixed;
  const bool is_direct = decoded.raw.imm[0].is_relative != 0;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
      return Kind::nop;
    case ZYDIS_MNEMONIC_ENDBR64:
      return Kind::endbr;
    case ZYDIS_MNEMONIC_JMP:
      return is_direct ? Kind::jump : Kind::indirect_jump;
    case ZYDIS_MNEMONIC_RET:
      return Kind::ret;
    case ZYDIS_MNEMONIC_CALL:
      if (is_direct) return Kind::call;
      return push_could_change_target(bytes) ? Kind::fixed : Kind::indirect_call;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
      return Kind::counted_jump;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
      return Kind::fault;
    case ZYDIS_MNEMONIC_SYSCALL:
      return Kind::system_call;
    case ZYDIS_MNEMONIC_INT3:
      return Kind::breakpoint;
    case ZYDIS_MNEMONIC_XBEGIN:
      return Kind::transaction;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
      return Kind::fixed;
    default:
      return is_direct ? Kind::conditional_jump : Kind::plain;
  }
}

// Errs towards yes: it only saves decoding the operands of most instructions.
bool may_change_rsp(const ZydisDecodedInstruction& decoded) {
  if (decoded.meta.category == ZYDIS_CATEGORY_PUSH || decoded.meta.category == ZYDIS_CATEGORY_POP)
    return true;
  if (!has_modrm(decoded)) {
    return decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE || decoded.mnemonic == ZYDIS_MNEMONIC_ENTER ||
           decoded.mnemonic == ZYDIS_MNEMONIC_XCHG;
  }
  const auto& modrm = decoded.raw.modrm;
  return decoded.operand_width == 64 && ((modrm.reg == 4 && decoded.raw.rex.R == 0) ||
                                         (modrm.mod == 3 && modrm.rm == 4 && decoded.raw.rex.B == 0));
}

InstructionShape shape_of(const ZydisDecodedInstruction& decoded, ByteView bytes) {
  const auto& raw = decoded.raw;
  InstructionShape shape{
      .length = decoded.length, .kind = kind_of(decoded, bytes), .may_change_rsp = may_change_rsp(decoded)};
  const auto refer = [&](Reference reference, const auto& number) {
    shape.reference = reference;
    shape.number_offset = number.offset;
    shape.number_size = number.size / 8;
  };
  if (raw.imm[0].is_relative != 0) {
    refer(Reference::branch, raw.imm[0]);
  } else if (is_rip_relative(decoded)) {
    refer(decoded.mnemonic == ZYDIS_MNEMONIC_LEA ? Reference::address : Reference::memory, raw.disp);
  } else if (raw.modrm.mod == 0 && raw.modrm.rm == 4 && raw.sib.base == 5 && raw.sib.scale == 3) {
    refer(Reference::absolute, raw.disp);
  } else if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV && raw.imm[0].size >= 32) {
    refer(Reference::absolute, raw.imm[0]);
    shape.number_is_signed = raw.imm[0].is_signed != 0;
  }
  return shape;
}

// 0 if later bytes bear on the shape: 3DNow! ends in its opcode, and a call through rsp is judged by its
// displacement.
size_t head_size(const ZydisDecodedInstruction& decoded) {
  const auto& raw = decoded.raw;
  const bool has_sib = (decoded.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0;
  if (decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
      (decoded.mnemonic == ZYDIS_MNEMONIC_CALL && has_sib))
    return 0;
  if (raw.disp.size != 0) return raw.disp.offset;
  return raw.imm[0].size != 0 ? raw.imm[0].offset : decoded.length;
}

Instruction instruction_of(const InstructionShape& shape, ByteView bytes, FileAddress address) {
  Instruction instruction{.address = address,
                          .length = shape.length,
                          .kind = shape.kind,
                          .reference = shape.reference,
                          .may_change_rsp = shape.may_change_rsp};
  if (shape.number_size == 0) return instruction;
  uint64_t number = 0;
  for (size_t index = shape.number_size; index-- > 0;)
    number = number << 8U | bytes[shape.number_offset + index];
  const unsigned unused_bits = 64 - 8U * shape.number_size;
  if (shape.number_is_signed)
    number = static_cast<uint64_t>(static_cast<int64_t>(number << unused_bits) >> unused_bits);
  instruction.target = (shape.reference == Reference::absolute ? FileAddress() : instruction.end()) + number;
  return instruction;
}

}  // namespace

std::optional<Instruction> decode_instruction(ByteView bytes, FileAddress address) {
  thread_local ShapeCache cache;
  if (const InstructionShape* known = cache.find(bytes))
    return known->length <= bytes.size() ? std::optional(instruction_of(*known, bytes, address))
                                         : std::nullopt;
  ZydisDecodedInstruction decoded;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder(), nullptr, bytes.data(), bytes.size(), &decoded)))
    return std::nullopt;
  const InstructionShape shape = shape_of(decoded, bytes);
  if (const size_t size = head_size(decoded)) cache.add(bytes.first(size), shape);
  return instruction_of(shape, bytes, address);
}

uint8_t condition_code(ByteView conditional_jump) {
  return Operands(conditional_jump).instruction().opcode & 0x0fU;
}

bool has_long_distance(ByteView jump) { return Operands(jump).instruction().raw.imm[0].size == 32; }

std::optional<Register> general_register(ZydisRegister reg) {
  if (reg < ZYDIS_REGISTER_AL || reg > ZYDIS_REGISTER_R15) return std::nullopt;
  return static_cast<Register>(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                               ZYDIS_REGISTER_RAX);
}

Operands::Operands(ByteView bytes) {
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder(), bytes.data(), bytes.size(), &instruction_, operands_.data()))) {
    instruction_ = {};
    operands_ = {};
  }
}

std::optional<Register> Operands::register_at(size_t index) const {
  const ZydisDecodedOperand& operand = operands_[index];
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? general_register(operand.reg.value) : std::nullopt;
}

bool Operands::writes(Register reg) const {
  return std::ranges::any_of(all(), [&](const ZydisDecodedOperand& operand) {
    return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 && register_at(operand.id) == reg;
  });
}

bool Operands::mentions(Register reg) const {
  return std::ranges::any_of(all(), [&](const ZydisDecodedOperand& operand) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) return register_at(operand.id) == reg;
    return general_register(operand.mem.base) == reg || general_register(operand.mem.index) == reg;
  });
}

}  // namespace weft::patch

// All that Zydis knows about an instruction.
#pragma once

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include <array>
#include <optional>
#include <span>

#include "base/bytes.h"
#include "base/registers.h"

namespace weft::patch {

// The 64-bit register that `reg` is a part of.
std::optional<Register> general_register(ZydisRegister reg);

// Its mnemonic is ZYDIS_MNEMONIC_INVALID if the bytes are not an instruction.
class Operands {
 public:
  explicit Operands(ByteView bytes);

  [[nodiscard]] const ZydisDecodedInstruction& instruction() const { return instruction_; }
  [[nodiscard]] ZydisMnemonic mnemonic() const { return instruction_.mnemonic; }
  // Implicit ones too.
  [[nodiscard]] std::span<const ZydisDecodedOperand> all() const {
    return {operands_.data(), instruction_.operand_count};
  }
  const ZydisDecodedOperand& operator[](size_t index) const { return operands_[index]; }

  [[nodiscard]] std::optional<Register> register_at(size_t index) const;
  [[nodiscard]] bool is_memory(size_t index) const {
    return operands_[index].type == ZYDIS_OPERAND_TYPE_MEMORY;
  }
  [[nodiscard]] bool is_immediate(size_t index) const {
    return operands_[index].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  }
  [[nodiscard]] bool writes(Register reg) const;
  [[nodiscard]] bool mentions(Register reg) const;

 private:
  ZydisDecodedInstruction instruction_{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands_{};
};

}  // namespace weft::patch

#include "patch/stack_depth.h"

#include <algorithm>

#include "patch/operands.h"

namespace weft::patch {
namespace {

bool is_rsp_plus_constant(const Operands& operands, size_t index) {
  return operands.is_memory(index) && operands[index].mem.base == ZYDIS_REGISTER_RSP &&
         operands[index].mem.index == ZYDIS_REGISTER_NONE;
}

std::optional<int64_t> bytes_pushed(const Operands& operands) {
  const ZydisDecodedInstruction& instruction = operands.instruction();
  const int64_t width = instruction.operand_width / 8;
  if (instruction.meta.category == ZYDIS_CATEGORY_PUSH) return width;
  if (instruction.meta.category == ZYDIS_CATEGORY_POP) return -width;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_SUB && operands.is_immediate(1)) return operands[1].imm.value.s;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_ADD && operands.is_immediate(1)) return -operands[1].imm.value.s;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA && is_rsp_plus_constant(operands, 1)) {
    return -operands[1].mem.disp.value;
  }
  return std::nullopt;
}

// Most changes of rsp are these, which need no decoder: 8 for the push of a register, and -8 for its pop.
std::optional<int64_t> bytes_pushed_plainly(ByteView instruction) {
  const bool is_plain = instruction.size() == 1 || (instruction.size() == 2 && instruction[0] == 0x41);
  if (!is_plain || (instruction.back() & 0xf0U) != 0x50) return std::nullopt;
  return instruction.back() < 0x58 ? 8 : -8;
}

bool saves_rsp_in(const CodeStretch& stretch, Register reg) {
  return std::ranges::any_of(stretch.instructions, [&](const Instruction& instruction) {
    if (!instruction.may_change_rsp) return false;
    const Operands operands(stretch.bytes_of(instruction));
    return operands.mnemonic() == ZYDIS_MNEMONIC_MOV && operands.register_at(0) == reg &&
           operands.register_at(1) == Register::rsp;
  });
}

}  // namespace

StackDepth StackDepth::at_entry() {
  StackDepth depth;
  depth.bytes_ = 0;
  return depth;
}

void StackDepth::apply(ByteView instruction) {
  std::optional<int64_t> pushed = bytes_pushed_plainly(instruction);
  if (pushed) {
    just_pushed_ = *pushed > 0;
  } else {
    const Operands operands(instruction);
    if (!operands.writes(Register::rsp)) return;
    pushed = bytes_pushed(operands);
    just_pushed_ = operands.mnemonic() == ZYDIS_MNEMONIC_PUSH;
  }
  // A loop that probes a large frame runs its `sub` more than once.
  const bool is_countable = bytes_ && pushed && *pushed < static_cast<int64_t>(kPageSize);
  bytes_ = is_countable ? std::optional(*bytes_ + *pushed) : std::nullopt;
}

bool switches_stacks(const symbols::Module& module, const CodeStretch& stretch,
                     const Instruction& instruction) {
  if (bytes_pushed_plainly(stretch.bytes_of(instruction))) return false;
  const Operands operands(stretch.bytes_of(instruction));
  if (operands.mnemonic() == ZYDIS_MNEMONIC_XCHG) return operands.writes(Register::rsp);
  if (operands.mnemonic() != ZYDIS_MNEMONIC_MOV || operands.register_at(0) != Register::rsp) return false;
  const auto source =
      operands.is_memory(1) ? general_register(operands[1].mem.base) : operands.register_at(1);
  if (source == Register::rbp || source == Register::rsp) return false;
  if (source && !operands.is_memory(1) && saves_rsp_in(stretch, *source)) return false;
  // Otherwise compilers restore rsp like this only in frames that another register describes.
  const symbols::UnwindRow::Base base = module.unwind_row_at(instruction.address).base;
  return base == symbols::UnwindRow::Base::rsp ||
         (base == symbols::UnwindRow::Base::unknown && operands.is_memory(1));
}

bool replaces_return_address(ByteView instruction) {
  const Operands operands(instruction);
  if (operands.mnemonic() == ZYDIS_MNEMONIC_MOV) {
    return is_rsp_plus_constant(operands, 0) && operands[0].mem.disp.value == 0;
  }
  return operands.writes(Register::rsp) && bytes_pushed(operands).value_or(0) < 0;
}

}  // namespace weft::patch

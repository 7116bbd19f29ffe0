#include "symbols/frame_shape.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace weft::symbols {
namespace {

using Flow = FrameStep::Flow;

// Below a return address and a saved rbp.
constexpr int32_t kFramePointerDepth = 16;

class DecodedInstruction {
 public:
  bool decode(ByteView code) {
    static const ZydisDecoder kDecoder = [] {
      ZydisDecoder made;
      ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
      return made;
    }();
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&kDecoder, code.data(), code.size(), &whole, operands.data()));
  }

  [[nodiscard]] bool is(ZydisMnemonic mnemonic) const { return whole.mnemonic == mnemonic; }

  [[nodiscard]] bool has_register(size_t index, ZydisRegister name) const {
    return operands[index].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[index].reg.value == name;
  }

  // If the operand is memory at a constant distance from `base`.
  [[nodiscard]] std::optional<int64_t> distance(size_t index, ZydisRegister base) const {
    const ZydisDecodedOperand& operand = operands[index];
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.base != base ||
        operand.mem.index != ZYDIS_REGISTER_NONE)
      return std::nullopt;
    return operand.mem.disp.value;
  }

  [[nodiscard]] std::optional<int64_t> constant(size_t index) const {
    if (operands[index].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) return std::nullopt;
    return operands[index].imm.value.s;
  }

  [[nodiscard]] bool writes(ZydisRegister name) const {
    return std::ranges::any_of(
        std::span(operands).first(whole.operand_count), [&](const ZydisDecodedOperand& it) {
          return it.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 (it.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 &&
                 ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, it.reg.value) == name;
        });
  }

  ZydisDecodedInstruction whole{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
};

Flow flow_of(const DecodedInstruction& instruction) {
  switch (instruction.whole.meta.category) {
    case ZYDIS_CATEGORY_CALL:
      return Flow::call;
    case ZYDIS_CATEGORY_COND_BR:
      return Flow::branch;
    case ZYDIS_CATEGORY_UNCOND_BR:
      return instruction.constant(0) ? Flow::jump : Flow::indirect_jump;
    case ZYDIS_CATEGORY_RET:
      return Flow::ret;
    default:
      if (instruction.is(ZYDIS_MNEMONIC_NOP) || instruction.is(ZYDIS_MNEMONIC_INT3)) return Flow::padding;
      // To the compiler, musl's `hlt` is a statement that may go on.
      if (instruction.is(ZYDIS_MNEMONIC_HLT)) return Flow::call;
      return instruction.is(ZYDIS_MNEMONIC_UD2) ? Flow::stop : Flow::onwards;
  }
}

// Of an instruction that writes rsp.
std::optional<int64_t> depth_after(const DecodedInstruction& instruction, const FrameShape& before) {
  if (instruction.is(ZYDIS_MNEMONIC_LEAVE)) return 8;
  if (before.has_frame_pointer && instruction.has_register(0, ZYDIS_REGISTER_RSP)) {
    if (instruction.is(ZYDIS_MNEMONIC_MOV) && instruction.has_register(1, ZYDIS_REGISTER_RBP))
      return kFramePointerDepth;
    const std::optional<int64_t> from_rbp = instruction.distance(1, ZYDIS_REGISTER_RBP);
    if (instruction.is(ZYDIS_MNEMONIC_LEA) && from_rbp) return kFramePointerDepth - *from_rbp;
  }
  if (!before.depth) return std::nullopt;
  if (instruction.whole.meta.category == ZYDIS_CATEGORY_PUSH) return *before.depth + 8;
  if (instruction.whole.meta.category == ZYDIS_CATEGORY_POP) return *before.depth - 8;
  const std::optional<int64_t> amount = instruction.is(ZYDIS_MNEMONIC_LEA)
                                            ? instruction.distance(1, ZYDIS_REGISTER_RSP)
                                            : instruction.constant(1);
  if (amount && instruction.is(ZYDIS_MNEMONIC_SUB)) return *before.depth + *amount;
  if (amount && (instruction.is(ZYDIS_MNEMONIC_ADD) || instruction.is(ZYDIS_MNEMONIC_LEA)))
    return *before.depth - *amount;
  return std::nullopt;
}

// The first store of a register that the caller owns saves it, and a load from that place restores it.
int16_t saved_after(const DecodedInstruction& instruction, ZydisRegister name, int16_t saved, int32_t depth) {
  const bool is_move = instruction.is(ZYDIS_MNEMONIC_MOV);
  if (saved != 0) {
    const std::optional<int64_t> loaded = instruction.is(ZYDIS_MNEMONIC_POP) ? 0
                                          : is_move ? instruction.distance(1, ZYDIS_REGISTER_RSP)
                                                    : std::nullopt;
    return instruction.has_register(0, name) && loaded && *loaded - depth == saved ? int16_t{0} : saved;
  }
  std::optional<int64_t> stored;
  if (instruction.is(ZYDIS_MNEMONIC_PUSH) && instruction.has_register(0, name)) stored = -8;
  if (is_move && instruction.has_register(1, name)) stored = instruction.distance(0, ZYDIS_REGISTER_RSP);
  return stored && std::in_range<int16_t>(*stored - depth) ? static_cast<int16_t>(*stored - depth)
                                                           : int16_t{0};
}

FrameShape shape_after(const DecodedInstruction& instruction, const FrameShape& before) {
  FrameShape after = before;
  // A new thread clears rbp, as the ABI asks, and takes its argument from where a return address would be.
  after.is_outermost |= before.has_cleared_rbp && before.depth == 8 && instruction.is(ZYDIS_MNEMONIC_POP);
  if (after.is_outermost) return after;
  if (before.depth) {
    after.saved_rbp = saved_after(instruction, ZYDIS_REGISTER_RBP, before.saved_rbp, *before.depth);
    after.saved_rbx = saved_after(instruction, ZYDIS_REGISTER_RBX, before.saved_rbx, *before.depth);
  }
  if (instruction.writes(ZYDIS_REGISTER_RSP)) {
    const std::optional<int64_t> depth = depth_after(instruction, before);
    after.depth =
        depth && std::in_range<int32_t>(*depth) ? std::optional(static_cast<int32_t>(*depth)) : std::nullopt;
  }
  if (!instruction.writes(ZYDIS_REGISTER_RBP)) return after;
  const bool ends_frame = instruction.is(ZYDIS_MNEMONIC_LEAVE) ||
                          (before.has_frame_pointer && instruction.is(ZYDIS_MNEMONIC_POP));
  if (ends_frame) return {};
  after.has_frame_pointer = instruction.is(ZYDIS_MNEMONIC_MOV) &&
                            instruction.has_register(1, ZYDIS_REGISTER_RSP) &&
                            before.depth == kFramePointerDepth && before.saved_rbp == -kFramePointerDepth;
  after.has_cleared_rbp = instruction.is(ZYDIS_MNEMONIC_XOR) && before.saved_rbp == 0;
  return after;
}

}  // namespace

UnwindRow FrameShape::row_at(FileAddress address) const {
  if (is_outermost) return {address, UnwindRow::Base::outermost};
  if (has_frame_pointer) return {address, UnwindRow::Base::rbp, kFramePointerDepth, saved_rbp, saved_rbx};
  if (depth.value_or(0) < 8) return {address};
  return {address, UnwindRow::Base::rsp, *depth, saved_rbp, saved_rbx};
}

bool FrameShape::agrees_with(const FrameShape& other) const {
  if (is_outermost || other.is_outermost) return true;
  return has_frame_pointer == other.has_frame_pointer && (has_frame_pointer || depth == other.depth);
}

std::optional<FrameStep> step_over(ByteView code, FileAddress address, const FrameShape& before) {
  DecodedInstruction instruction;
  if (!instruction.decode(code)) return std::nullopt;
  FrameStep step{.length = instruction.whole.length, .flow = flow_of(instruction), .after = before};
  std::optional<int64_t> distance;
  if (step.flow == Flow::onwards) {
    step.after = shape_after(instruction, before);
  } else if (step.flow == Flow::call || step.flow == Flow::branch || step.flow == Flow::jump) {
    distance = instruction.constant(0);
  }
  if (distance) step.target = address + step.length + static_cast<uint64_t>(*distance);
  return step;
}

}  // namespace weft::symbols

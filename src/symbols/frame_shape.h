// A function's frame at one instruction, and how an x86-64 instruction changes that.
#pragma once

#include <optional>

#include "symbols/module.h"

namespace weft::symbols {

// The default is a function's first instruction.
struct FrameShape {
  std::optional<int32_t> depth =
      8;                  // from rsp up to the frame address, which is just above the return address
  int16_t saved_rbp = 0;  // these two are as in UnwindRow
  int16_t saved_rbx = 0;
  bool has_frame_pointer = false;
  bool has_cleared_rbp = false;  // without saving it
  bool is_outermost = false;

  [[nodiscard]] UnwindRow row_at(FileAddress address) const;
  [[nodiscard]] bool may_return() const { return is_outermost || depth.value_or(8) == 8; }
  // Whether both can be true of one instruction, which two paths reach.
  [[nodiscard]] bool agrees_with(const FrameShape& other) const;
};

struct FrameStep {
  enum class Flow : uint8_t { onwards, padding, call, branch, jump, indirect_jump, ret, stop };

  uint8_t length = 0;
  Flow flow = Flow::onwards;
  std::optional<FileAddress> target;  // of a direct call or jump
  FrameShape after;
};

// Empty if the bytes are no instruction.
std::optional<FrameStep> step_over(ByteView code, FileAddress address, const FrameShape& before);

}  // namespace weft::symbols

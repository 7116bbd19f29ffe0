// Finds the callers in a copy of a stack, by the rules that exceptions use.
#pragma once

#include <optional>

#include "symbols/module.h"

namespace weft::symbols {

class StackWalk {
 public:
  struct Registers {
    uint64_t rbx = 0;
    uint64_t rbp = 0;
    uint64_t rsp = 0;
    uint64_t rip = 0;
  };
  enum class End : uint8_t { outermost, past_the_copy, no_rule };

  // `copy` was at the address `copy_start`.
  StackWalk(ByteView copy, uint64_t copy_start, Registers registers)
      : copy_(copy), copy_start_(copy_start), registers_(registers) {}

  // Inside the current frame's instruction.
  [[nodiscard]] uint64_t address() const { return registers_.rip - (is_at_return_ ? 1 : 0); }
  // Moves to the caller by the row for address(), or says why not.
  std::optional<End> step(const UnwindRow& row);

 private:
  uint64_t load(uint64_t address);
  uint64_t restored(uint64_t current, uint64_t frame, int16_t saved_at);
  uint64_t frame_address(const UnwindRow& row);
  Registers caller_by(const UnwindRow& row);
  Registers interrupted_frame();

  ByteView copy_;
  uint64_t copy_start_;
  Registers registers_;
  bool is_at_return_ = false;
  std::optional<End> failure_;
};

}  // namespace weft::symbols

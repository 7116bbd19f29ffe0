// Steps from a frame to its caller, by the same rules that C++ exceptions use.
#pragma once

#include <optional>

#include "process/memory.h"
#include "symbols/module.h"

namespace weft::stacks {

// The rule at a function's first instruction: only the return address has been pushed.
constexpr symbols::UnwindRow kJustCalled{.base = symbols::UnwindRow::Base::rsp, .offset = 8};

class Unwinder {
 public:
  // In the order in which perf events give them.
  struct Registers {
    uint64_t rbx = 0;
    uint64_t rbp = 0;
    uint64_t rsp = 0;
    uint64_t rip = 0;
  };
  enum class End : uint8_t { outermost, unreadable, no_rule };

  // Reads a copy of the stack, which was at the address `copy_start`.
  Unwinder(ByteView copy, uint64_t copy_start, Registers registers)
      : copy_(copy), copy_start_(copy_start), registers_(registers) {}
  // Reads the stack of a thread that is not running.
  Unwinder(const process::Memory& memory, Registers registers) : memory_(&memory), registers_(registers) {}

  // An address inside the current frame's instruction. In a caller, that is the call.
  [[nodiscard]] RuntimeAddress address() const {
    return RuntimeAddress(registers_.rip - (is_at_return_ ? 1 : 0));
  }
  // After a step to a caller, where on the stack its return address is.
  [[nodiscard]] uint64_t return_slot() const { return registers_.rsp - sizeof(uint64_t); }
  // Moves to the caller by the rule for address(), or says why it cannot.
  std::optional<End> step(const symbols::UnwindRow& row);

 private:
  uint64_t load(uint64_t address);
  uint64_t restored(uint64_t current, uint64_t frame, int16_t saved_at);
  uint64_t frame_address(const symbols::UnwindRow& row);
  Registers caller_by(const symbols::UnwindRow& row);
  Registers interrupted_frame();

  const process::Memory* memory_ = nullptr;
  ByteView copy_;
  uint64_t copy_start_ = 0;
  Registers registers_;
  bool is_at_return_ = false;
  std::optional<End> failure_;
};

}  // namespace weft::stacks

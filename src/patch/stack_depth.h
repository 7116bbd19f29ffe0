// Tells a `ret` that ends a call from one that jumps somewhere else.
#pragma once

#include <optional>

#include "patch/instruction_map.h"

namespace weft::patch {

// How much a function has pushed, along one path. By default it is unknown.
class StackDepth {
 public:
  static StackDepth at_entry();

  void apply(ByteView instruction);
  [[nodiscard]] bool is_at_entry() const { return bytes_ == 0; }
  [[nodiscard]] bool allows_return() const { return bytes_ ? *bytes_ == 0 : !just_pushed_; }

 private:
  std::optional<int64_t> bytes_;
  bool just_pushed_ = false;
};

// Whether it loads rsp with something other than a place in the function's own frame.
bool switches_stacks(const symbols::Module& module, const CodeStretch& stretch,
                     const Instruction& instruction);
// Whether it overwrites or drops the top of the stack, as the callee in a retpoline does.
bool replaces_return_address(ByteView instruction);

}  // namespace weft::patch

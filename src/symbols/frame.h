// One place in one process's code, as locations are evaluated for it.
#pragma once

#include <span>

#include "symbols/dwarf/location_lists.h"
#include "symbols/module.h"
#include "symbols/terms.h"

namespace weft::symbols {

struct Frame {
  const Image& image;
  std::span<const Image> process;
  CodePosition position;
  const Function* function = nullptr;  // the real one, if debug information has it

  [[nodiscard]] Module::State& module() const { return image.module->state(); }
  [[nodiscard]] TermRef runtime_address(FileAddress address) const {
    return terms::constant(image.bias.to_runtime(address));
  }
  // The stack pointer before the call. Null without unwind information.
  [[nodiscard]] TermRef canonical_frame_address() const;
};

}  // namespace weft::symbols

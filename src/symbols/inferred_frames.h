// Unwind rules for code that has none, such as all of musl, from what its instructions do to the stack.
#pragma once

#include <span>
#include <vector>

#include "symbols/module.h"

namespace weft::symbols {

struct InferredFrames {
  std::vector<UnwindRow> rows;         // by address; what is not understood has unknown rules
  std::vector<FileAddress> functions;  // where they begin, with or without a symbol; sorted
};

// `ranges` are sorted, and hold the code without rules.
InferredFrames infer_frames(const Module& module, std::span<const FileRange> ranges);

}  // namespace weft::symbols

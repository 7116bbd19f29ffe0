// Where a program keeps its values. They live in a map and not on the stack: the verifier knows nothing of
// what is loaded from there, so all paths reach each IR instruction in one state, and its work is linear.
#pragma once

#include <vector>

#include "codegen/ebpf/maps.h"

namespace weft::codegen::ebpf {

struct FrameStart {
  uint64_t words[12];
  CallKey call_key;
  SavedCall call;
  uint64_t record_size;
  uint64_t bound;  // of the string being read
  uint64_t spare;
};

constexpr size_t kSpare = offsetof(FrameStart, spare);

struct ScratchLayout {
  static ScratchLayout plan(const ir::Program& program);

  std::vector<size_t> temps;  // offsets, like the others
  size_t text = 0;            // for a string that is compared
  size_t record = 0;
  size_t buffers = 0;
  size_t entry = 0;
  size_t size = 0;
};

}  // namespace weft::codegen::ebpf

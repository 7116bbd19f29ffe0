// Cuts a stretch into instructions, stepping over the data that hand-written code keeps among them.
#pragma once

#include <span>
#include <vector>

#include "patch/instruction_map.h"

namespace weft::patch {

// `marks` starts at the stretch's first byte. The result covers every byte.
std::vector<Instruction> sweep(const CodeStretch& stretch, std::span<const Marks> marks);

}  // namespace weft::patch

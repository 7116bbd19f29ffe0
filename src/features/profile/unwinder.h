// Finds the callers in a copy of a stack, by the rules that exceptions use.
#pragma once

#include "features/profile/address_space.h"
#include "features/profile/capture.h"

namespace weft::profiling {

enum class StackEnd : uint8_t { outermost, too_deep, no_rule };

// Appends an address inside the instruction of each frame, innermost first, and names it.
StackEnd unwind(const RawSample& sample, AddressSpace& space, int32_t pid, kernel::SourceOutput& output,
                std::vector<uint64_t>& frames);

}  // namespace weft::profiling

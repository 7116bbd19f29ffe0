// Where a process reads what the kernel says about its threads: the first page of the SharedHeader, which
// tells whether the keeper lives, and then the process's view. Both are read-only. See <weft/kernel.h>.
#pragma once

#include "base/address.h"

namespace weft::layout {

constexpr uint32_t kViewThreads = 4096;
constexpr uint64_t kViewBytesPerThread = 1088;
constexpr uint64_t kViewSize = kViewThreads * kViewBytesPerThread;
constexpr uint64_t kWindowSize = kPageSize + kViewSize;

}  // namespace weft::layout

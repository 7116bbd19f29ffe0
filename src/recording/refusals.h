#pragma once

#include "recording/images.h"

namespace weft::recording {

// Fails for a program that probes would harm, as far as its executable shows that.
Result<void> check_can_be_traced(const LoadedImage& executable, int32_t pid);

}  // namespace weft::recording

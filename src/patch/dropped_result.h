// A compiler may take the result out of a local function whose callers all ignore it, and leaves the type
// in the debug information. Only the callers' code tells.
#pragma once

#include "patch/module_code.h"

namespace weft::patch {

// Whether the function at `entry` is of that kind, and no caller is seen to read its result.
bool may_have_dropped_result(ModuleCode& code, FileAddress entry);

}  // namespace weft::patch

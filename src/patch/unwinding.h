// Where a module's code abandons calls: in a longjmp, and where an exception is sent to its landing pad.
#pragma once

#include <vector>

#include "patch/module_code.h"

namespace weft::patch {

struct UnwindingSite {
  FileAddress address;
  codegen::JumpOperand stack_pointer;  // that the thread goes on with
};

// At each of them the abandoned part of the stack is still whole.
std::vector<UnwindingSite> find_unwinding_sites(ModuleCode& code);

// Whether the function at `entry` is seen to keep the registers that the ABI tells it to. Some languages do
// not.
bool keeps_callers_registers(ModuleCode& code, FileAddress entry);

}  // namespace weft::patch

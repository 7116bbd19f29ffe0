// The stack frame of a probe body, read from its own instructions: see codegen::SavedState.
#pragma once

#include "process/code_map.h"
#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

// For a thread in the wait, an epilogue or a guard: does the rest of the body for it, and returns that. For
// any other, changes nothing.
const layout::Body* leave_body(const CodeMap& code, const Memory& memory, Registers& registers);

// For a thread that will not run again: gives it the registers with which it entered its probe, if it can.
void return_to_probe_entry(const CodeMap& code, const Memory& memory, Registers& registers);

// The return addresses in generated code that are near the top of the stack. Subroutines have small frames.
struct ProbeCaller {
  RuntimeAddress return_address;
  uint64_t stack_pointer = 0;  // after the return
};
std::vector<ProbeCaller> probe_callers(const CodeMap& code, const Memory& memory, uint64_t stack_pointer);

}  // namespace weft::process

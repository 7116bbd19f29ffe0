// Gives IR to all that take it: the interpreter and both code generators. Native code is made, and not run.
#pragma once

#include "lang/compiler.h"
#include "lang/interpreter.h"

namespace weft::fuzz {

// A thread whose registers point to memory that has more pointers, numbers and text. The rest is unreadable.
ir::Machine sample_machine();

// Checks the frames of the records.
ir::Effects interpret(const ir::Program& program, ir::Machine& machine);
void compile_to_x86(const lang::CompiledSite& site, bool is_return);
void compile_to_ebpf(const ir::Program& program);

// All three.
void run_back_ends(const lang::CompiledSite& site, bool is_return);

}  // namespace weft::fuzz

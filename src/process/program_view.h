// Between what a patched process holds and what its program would.
#pragma once

#include "process/code_map.h"
#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

// Nothing if the program never runs an instruction there, and a patch has taken the place.
std::optional<RuntimeAddress> where_instruction_runs(const CodeMap& code, RuntimeAddress address);
// A thread there is about to run an instruction of the program's, and has left that address's probes behind.
bool is_at_instruction(const CodeMap& code, RuntimeAddress pc);
layout::ProgramPoint program_point_at(const CodeMap& code, RuntimeAddress pc);
void turn_into_program_registers(Registers& registers, const layout::Position& position,
                                 const Memory& memory);
Registers program_registers(const CodeMap& code, Registers registers, const Memory& memory);

// Turns `bytes`, as read at `address`, into what they would be without patches.
void hide_patches(const CodeMap& code, RuntimeAddress address, std::span<uint8_t> bytes);
// Whether a write there would break a patch, or miss the copy that runs.
bool is_patched(const CodeMap& code, RuntimeRange range);

}  // namespace weft::process

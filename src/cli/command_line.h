#pragma once

#include <span>

#include "cli/commands.h"

namespace weft::cli {

// Reads `words` into the flags of the command that they name, and runs it; or prints the help asked for.
Result<int> run_command_line(std::span<const Command> commands, std::span<const std::string> words);

}  // namespace weft::cli

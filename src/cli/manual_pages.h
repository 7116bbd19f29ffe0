// Man pages and shell completion, made from the descriptions of the commands.
#pragma once

#include <span>

#include "cli/commands.h"

namespace weft::cli {

std::string overview_page(std::span<const Command> commands);
std::string command_page(const Command& command);

std::string bash_completion(std::span<const Command> commands);
std::string zsh_completion(std::span<const Command> commands);

}  // namespace weft::cli

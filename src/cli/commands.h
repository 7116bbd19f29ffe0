// All of the program's commands.
#pragma once

#include "commands/feature.h"

namespace weft::cli {

std::string_view version();
std::vector<Command> all_commands();

// Those of no feature. Each is in the file of its name.
Command trace_command();
Command ctl_command();
Command report_command();
Command export_command();
Command gdbserver_command();
Command list_command();
Command explain_command();
Command doctor_command();
Command generate_command();

}  // namespace weft::cli

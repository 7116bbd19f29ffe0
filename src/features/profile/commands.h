#pragma once

#include "commands/command.h"

namespace weft::cli {

Command stat_command();
Result<void> print_perf_events(const std::string& pattern, bool json);

}  // namespace weft::cli

// The flags that choose system calls.
#pragma once

#include "commands/command.h"
#include "syscalls/filters.h"

namespace weft::cli {

inline void add_syscall_filter_flags(Command& command, syscalls::Filters& filters) {
  command.flags.insert(
      command.flags.begin(),
      {{"-e,--call", &filters.calls, "CALLS", "Only these calls or classes, such as openat,stat*"},
       {"--class", &filters.classes, "CLASSES", "Only these of file, network, process, memory, signal"},
       {"--skip", &filters.skipped, "CALLS", "Not these calls or classes"},
       {"--path", &filters.paths, "PATH", "Only calls on this file, under this folder, or matching this"},
       {"--failed", &filters.failed_only, "", "Only calls that fail"}});
}

}  // namespace weft::cli

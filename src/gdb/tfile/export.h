// Writes the events of a recording as a file for GDB's `target tfile`.
#pragma once

#include <string>
#include <vector>

#include "trace/file.h"

namespace weft::gdb {

struct TraceFileExport {
  trace::Replay replay;
  std::vector<Error> notices;  // how to open it, and what it lacks
};

// Reads the recording twice. An `output` of "-" is the standard output.
Result<TraceFileExport> export_trace_file(const std::string& recording, const std::string& output);

}  // namespace weft::gdb

// Errors and notices go to standard error.
#pragma once

#include <unistd.h>

#include <tuple>

#include "base/descriptor.h"
#include "export/printers.h"

namespace weft::cli {

inline exporting::Format format_for(bool json) {
  return json ? exporting::Format::json : exporting::Format::text;
}

// There is nowhere left to report a failure.
inline void show(std::string_view lines) { std::ignore = write_all(STDERR_FILENO, as_bytes(lines)); }

inline void show(const Error& record, bool json, exporting::Severity severity) {
  show(exporting::format_error(record, format_for(json), severity));
}

}  // namespace weft::cli

// Errors and notices go to standard error.
#pragma once

#include <unistd.h>

#include <tuple>

#include "base/activity.h"
#include "base/descriptor.h"
#include "outputs/errors.h"

namespace weft::cli {

inline outputs::Format format_for(bool json) { return json ? outputs::Format::json : outputs::Format::text; }

// There is nowhere left to report a failure.
inline void show(std::string_view lines) {
  clear_activity_line();
  std::ignore = write_all(STDERR_FILENO, as_bytes(lines));
}

inline void show(const Error& record, bool json, outputs::Severity severity) {
  show(outputs::format_error(record, format_for(json), severity));
}

}  // namespace weft::cli

// Debug files from the debuginfod servers that DEBUGINFOD_URLS names. Without it, none is asked.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "error/error.h"

namespace weft::symbols {

// The file's path in the cache. `module` is for messages. The caller checks that it is the right file.
std::optional<std::string> fetch_debug_file(ByteView build_id, const std::string& module);

// From now on a running target may wait for whoever looks for a debug file, so only the cache is used.
void stop_downloads();
[[nodiscard]] bool may_download();

// For what the user should know of the search for debug files. It is called on any thread.
void report_debug_files_to(std::function<void(const Error&)> notify);
// Only the first few of each kind are passed on.
void report_debug_file(const Error& notice);

}  // namespace weft::symbols

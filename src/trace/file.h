// Trace files. docs/trace-format.md describes the format.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "trace/items.h"

namespace weft::trace {

// Creates or empties the file.
Result<std::unique_ptr<Sink>> create_trace_file(const std::string& path);
// For a file that is open already. `path` is for messages.
Result<std::unique_ptr<Sink>> write_trace_to(Descriptor file, const std::string& path);

struct Replay {
  std::optional<Error> damage;  // the file is cut short or corrupt; all before that was replayed
};

// Makes a command's tables of its messages in format 1. Empty if one is malformed.
using Upgrade = std::optional<TableList> (*)(std::string_view subcommand, std::span<const OldTotals> old);

// Gives each item to `sink`, in bounded memory, and then finishes it. `on_progress` hears, before the items
// of each chunk, where in the file that ends. Without `upgrade`, a file of format 1 gives no Tables.
Result<Replay> replay_trace_file(const std::string& path, Sink& sink, Upgrade upgrade = nullptr,
                                 const std::function<void(uint64_t offset)>& on_progress = {});

// Does that for one file, each time that it is called.
using Replayer = std::function<Result<Replay>(Sink&)>;

}  // namespace weft::trace

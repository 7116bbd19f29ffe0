// What the commands that read a trace file have in common.
#pragma once

#include "analysis/event_filter.h"
#include "cli/commands.h"
#include "trace/file.h"

namespace weft::cli {

struct ReadingFlags {
  std::string path;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::vector<std::string> threads;
  std::vector<std::string> probes;
  bool json = false;  // for notices

  [[nodiscard]] bool has_filter() const { return from || to || !threads.empty() || !probes.empty(); }
};

void add_reading_flags(Command& command, ReadingFlags& flags);

// What the sink prints by itself.
enum class Printing : uint8_t { nothing, totals, events };

// Progress goes to standard error if that is a terminal, unless events are printed to one too. What a filter
// could not do goes there as well, unless the sink prints it with the summary.
Result<trace::Replayer> replayer_for(const ReadingFlags& flags, Printing printing = Printing::nothing);

}  // namespace weft::cli

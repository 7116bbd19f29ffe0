// What the commands that read a trace file have in common.
#pragma once

#include "analysis/event_filter.h"
#include "cli/command.h"
#include "trace/file.h"

namespace weft::cli {

struct ReadingFlags {
  std::string path;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::vector<std::string> threads;
  std::vector<std::string> probes;

  [[nodiscard]] bool has_filter() const { return from || to || !threads.empty() || !probes.empty(); }
};

void add_reading_flags(Command& command, ReadingFlags& flags);

// Progress goes to standard error if that is a terminal, unless `prints_meanwhile` and the output is one too.
Result<trace::Replayer> replayer_for(const ReadingFlags& flags, bool prints_meanwhile = false);

}  // namespace weft::cli

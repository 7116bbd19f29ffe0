// What all commands that record have in common.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/command.h"
#include "commands/text_flags.h"
#include "recording/options.h"

namespace weft::cli {

struct RecordingFlags {
  std::vector<std::string> command;
  std::vector<std::string> pids;  // each a list
  std::vector<std::string> names;
  std::vector<std::string> control_groups;
  bool wait = false;
  std::vector<std::string> type_files;
  bool all_processes = false;
  std::optional<std::string> output;
  std::optional<std::string> print_to;
  std::optional<std::string> duration;
  std::optional<std::string> interval;
  std::optional<std::string> metrics;
  std::optional<std::string> buffer;
  std::optional<std::string> memory;
  std::optional<int64_t> limit;
  std::string on_full = "drop";
  bool follow = false;
  std::string entry = "jump";
  bool flight = false;
  std::optional<std::string> snapshot_interval;
  bool json = false;
  TextFlags text;
};

void add_recording_flags(Command& command, RecordingFlags& flags);

// Options that lack only their probes and sources. They refer to `flags`.
Result<recording::Options> recording_options(const std::string& subcommand, const RecordingFlags& flags);

// Prints "weft: tracing process PID: WHAT".
void announce_start(const RecordingFlags& flags, const recording::Start& start, std::string_view what);

}  // namespace weft::cli

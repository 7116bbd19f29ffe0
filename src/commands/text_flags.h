// The flags that shape text, live or from a file.
#pragma once

#include "commands/command.h"
#include "outputs/text_settings.h"

namespace weft::cli {

struct TextFlags {
  std::optional<int64_t> top;
  std::string time = "relative";

  void add_to(Command& command) {
    command.flags.push_back({"--top", &top, "N", "Show this many rows of each table in text"});
    command.flags.push_back({"--time",
                             &time,
                             "HOW",
                             "Show seconds since the start (default), or times of day",
                             {"relative", "wall"}});
  }

  [[nodiscard]] Result<outputs::TextSettings> settings() const {
    if (top && *top < 1) return error("usage.bad_top", {{"value", *top}});
    return outputs::TextSettings{top, time == "wall"};
  }
};

}  // namespace weft::cli

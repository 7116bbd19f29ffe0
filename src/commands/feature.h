// What a folder of src/features/ adds to the program.
#pragma once

#include "commands/command.h"
#include "commands/verdict.h"

namespace weft::cli {

// A switch of `weft list`.
struct ListSwitch {
  std::string flag;
  std::string help;
  Result<void> (*print)(const std::string& pattern, bool json) = nullptr;
};

struct Feature {
  std::vector<Command> commands;
  std::vector<Verdict> (*verdicts)(const Facilities& can) = nullptr;  // for `weft doctor`
  std::optional<ListSwitch> listing;
};

}  // namespace weft::cli

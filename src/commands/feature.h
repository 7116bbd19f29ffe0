// What a folder of src/features/ adds to the program.
#pragma once

#include "commands/command.h"
#include "commands/verdict.h"
#include "outputs/view.h"
#include "trace/file.h"

namespace weft::cli {

// A switch of `weft list`.
struct ListSwitch {
  std::string flag;
  std::string help;
  Result<void> (*print)(const std::string& pattern, bool json) = nullptr;
};

// Only its commands are needed.
struct Feature {
  std::vector<Command> commands;
  std::unique_ptr<outputs::View> (*view)() = nullptr;
  trace::Upgrade upgrade = nullptr;
  std::vector<Verdict> (*verdicts)(const Facilities& can) = nullptr;  // for `weft doctor`
  std::optional<ListSwitch> listing;
};

// The program defines it, from its list.
std::vector<Feature> all_features();

// These two go to the feature that has the command.
std::unique_ptr<outputs::View> view_for(std::string_view subcommand);
std::optional<trace::TableList> upgrade_totals(std::string_view subcommand,
                                               std::span<const trace::OldTotals> old);

}  // namespace weft::cli

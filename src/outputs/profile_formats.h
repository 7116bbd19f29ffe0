// A StackProfile in the formats of other tools.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/stack_profile.h"

namespace weft::outputs {

// Stands in for the frames that a cut stack lacks.
constexpr std::string_view kCutFrame = "[cut]";

// One line for each stack, outermost frame first, as flame graph tools read it.
std::string folded_stacks(const analysis::StackProfile& profile);

// A gzipped profile.proto. Nothing if memory runs out.
std::optional<std::string> pprof_profile(const analysis::StackProfile& profile);

struct GmonFile {
  std::string name;  // safe as a file's name, and unique
  std::string content;
};

// NAME.gmon for each module with time or calls in it; for one that has no file, also NAME.syms for `gprof
// -S`.
std::vector<GmonFile> gmon_files(const analysis::StackProfile& profile);

}  // namespace weft::outputs

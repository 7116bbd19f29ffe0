#include <fmt/format.h>

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/profile_formats.h"

namespace weft::outputs {
namespace {

// The format cannot escape its separator.
std::string folded_frame(std::string_view name) {
  std::string frame = escape_for_terminal(name);
  std::ranges::replace(frame, ';', ':');
  return frame + ';';
}

}  // namespace

std::string folded_stacks(const analysis::StackProfile& profile) {
  using Stack = analysis::StackProfile::Stack;
  std::vector<std::string> names;
  names.reserve(profile.functions.size());
  for (const auto& function : profile.functions) names.push_back(folded_frame(function.name));
  const bool tells_labels_apart =
      std::ranges::adjacent_find(profile.stacks, std::not_equal_to(), &Stack::labels) != profile.stacks.end();

  std::map<std::string, int64_t> lines;
  for (const Stack& stack : profile.stacks) {
    std::string line;
    for (const auto& [name, value] : stack.labels) line += tells_labels_apart ? folded_frame(value) : "";
    if (stack.is_cut) line += folded_frame(kCutFrame);
    for (size_t depth = stack.locations.size(); depth-- > 0;) {
      const auto& frames = profile.locations[stack.locations[depth]].frames;
      for (size_t inlined = frames.size(); inlined-- > 0;) line += names[frames[inlined].function];
    }
    line.pop_back();
    analysis::add_wrapping(lines[line], stack.values[profile.main_measure]);
  }
  std::string text;
  for (const auto& [line, value] : lines) {
    if (value != 0) text += fmt::format("{} {}\n", line, value);
  }
  return text;
}

}  // namespace weft::outputs

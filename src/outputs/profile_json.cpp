#include <fmt/format.h>

#include "analysis/hotspots.h"
#include "outputs/escape.h"
#include "outputs/profile_lines.h"

namespace weft::outputs {
namespace {

std::string hotspot_numbers(const analysis::Hotspots::Row& row) {
  return fmt::format(R"("self":{},"total":{},"self_weight":{},"total_weight":{})", row.self.samples,
                     row.total.samples, row.self.weight, row.total.weight);
}

std::string sample_numbers(analysis::SampleShare share) {
  return fmt::format(R"("samples":{},"weight":{})", share.samples, share.weight);
}

// Stacks that differ only in their addresses are one line.
void append_sampled_stacks(std::string& out, const analysis::StackProfile& profile) {
  std::vector<std::string> names;
  names.reserve(profile.functions.size());
  for (const auto& function : profile.functions) names.push_back(json_string(function.name) + ',');
  std::map<std::string, analysis::SampleShare> lines;
  for (const auto& stack : profile.stacks) {
    std::string line = fmt::format(R"({{"type":"stack","thread":{},"cut":{},"frames":[)",
                                   json_string(stack.thread), stack.is_cut);
    for (const uint32_t location : stack.locations) {
      for (const auto& frame : profile.locations[location].frames) line += names[frame.function];
    }
    line.back() = ']';
    lines[line] += analysis::share_of(stack);
  }
  for (const auto& [line, share] : lines) out += fmt::format("{},{}}}\n", line, sample_numbers(share));
}

}  // namespace

void append_profile_json(std::string& out, const analysis::StackProfile& profile) {
  const analysis::Hotspots spots = analysis::find_hotspots(profile);
  const auto module_of = [&](uint32_t function) {
    return json_string(profile.modules[profile.functions[function].module].name);
  };
  const auto add_line = [&](const std::string& members, const std::string& numbers) {
    out += fmt::format("{{\"type\":{},{}}}\n", members, numbers);
  };
  for (const auto& row : spots.functions) {
    const auto& function = profile.functions[row.index];
    add_line(fmt::format(R"("hotspot","name":{},"module":{},"inlined":{})", json_string(function.name),
                         module_of(row.index), function.is_inlined),
             hotspot_numbers(row));
  }
  for (const auto& row : spots.modules) {
    const auto& module = profile.modules[row.index];
    add_line(
        fmt::format(R"("module","name":{},"path":{})", json_string(module.name), json_string(module.path)),
        hotspot_numbers(row));
  }
  for (const auto& [frame, share] : spots.lines) {
    add_line(fmt::format(R"("line","file":{},"line":{},"function":{},"module":{})",
                         json_string(profile.files[frame.file]), frame.line,
                         json_string(profile.functions[frame.function].name), module_of(frame.function)),
             sample_numbers(share));
  }
  for (const auto& [name, share] : spots.threads)
    add_line(R"("thread","name":)" + json_string(name), sample_numbers(share));
  append_sampled_stacks(out, profile);
}

}  // namespace weft::outputs

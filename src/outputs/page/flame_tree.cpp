#include "outputs/page/flame_tree.h"

#include <fmt/format.h>

#include "outputs/escape.h"

namespace weft::outputs {
namespace {

// A frame narrower than this share of the whole is left out.
constexpr int64_t kFinestFlame = 10'000;

struct FlameNode {
  int64_t value = 0;
  std::map<std::string_view, size_t> children;
};

std::vector<FlameNode> merge_stacks(const analysis::StackProfile& profile) {
  std::vector<FlameNode> nodes(1);
  for (const analysis::StackProfile::Stack& stack : profile.stacks) {
    const int64_t value = profile.main_measure < stack.values.size() ? stack.values[profile.main_measure] : 0;
    if (value <= 0) continue;
    size_t node = 0;
    const auto descend = [&](std::string_view name) {
      node = nodes[node].children.try_emplace(name, nodes.size()).first->second;
      nodes.resize(std::max(nodes.size(), node + 1));
      analysis::add_wrapping(nodes[node].value, value);
    };
    analysis::add_wrapping(nodes[0].value, value);
    if (stack.is_cut) descend("[cut]");
    for (size_t place = stack.locations.size(); place-- > 0;) {
      const auto& frames = profile.locations[stack.locations[place]].frames;
      for (size_t frame = frames.size(); frame-- > 0;)
        descend(profile.functions[frames[frame].function].name);
    }
  }
  return nodes;
}

}  // namespace

std::string flame_tree_as_json(const analysis::StackProfile& profile) {
  if (profile.measures.empty()) return "null";
  const std::vector<FlameNode> nodes = merge_stacks(profile);
  if (nodes[0].value <= 0) return "null";
  std::vector<std::string> frames;
  std::vector<std::tuple<size_t, size_t, std::string_view>> waiting = {{0, 0, "all"}};
  while (!waiting.empty()) {
    const auto [node, depth, name] = waiting.back();
    waiting.pop_back();
    if (nodes[node].value < nodes[0].value / kFinestFlame) continue;
    frames.push_back(fmt::format("[{},{},{}]", depth, json_string(name), nodes[node].value));
    for (auto child = nodes[node].children.rbegin(); child != nodes[node].children.rend(); ++child)
      waiting.emplace_back(child->second, depth + 1, child->first);
  }
  const analysis::StackProfile::Measure& measure = profile.measures[profile.main_measure];
  return fmt::format(R"({{"measure":{},"is_time":{},"frames":[{}]}})", json_string(measure.name),
                     measure.unit == analysis::StackProfile::Unit::nanoseconds, fmt::join(frames, ","));
}

}  // namespace weft::outputs

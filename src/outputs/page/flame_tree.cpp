#include "outputs/page/flame_tree.h"

#include <map>

#include "outputs/profile_formats.h"

namespace weft::outputs {
namespace {

// A frame narrower than this share of the whole is left out.
constexpr int64_t kFinestFlame = 10'000;

struct FlameFunction {
  analysis::StackProfile::Function function;
  int64_t total = 0;  // a stack counts once, however often it holds the function
  const analysis::StackProfile::Stack* last_stack = nullptr;
};

struct FlameNode {
  size_t function = 0;
  int64_t value = 0;
  std::map<std::pair<std::string_view, size_t>, size_t> children;
};

// The last two of `functions` stand for the root and for a cut.
std::vector<FlameNode> merge_stacks(const analysis::StackProfile& profile,
                                    std::vector<FlameFunction>& functions) {
  std::vector<FlameNode> nodes = {{functions.size() - 2}};
  for (const analysis::StackProfile::Stack& stack : profile.stacks) {
    const int64_t value = stack.values[profile.main_measure];
    if (value <= 0) continue;
    size_t node = 0;
    const auto descend = [&](size_t index) {
      FlameFunction& it = functions[index];
      node = nodes[node].children.try_emplace({it.function.name, index}, nodes.size()).first->second;
      if (node == nodes.size()) nodes.push_back({index});
      analysis::add_wrapping(nodes[node].value, value);
      if (std::exchange(it.last_stack, &stack) != &stack) analysis::add_wrapping(it.total, value);
    };
    analysis::add_wrapping(nodes[0].value, value);
    if (stack.is_cut) descend(functions.size() - 1);
    for (size_t place = stack.locations.size(); place-- > 0;) {
      const auto& frames = profile.locations[stack.locations[place]].frames;
      for (size_t frame = frames.size(); frame-- > 0;) descend(frames[frame].function);
    }
  }
  return nodes;
}

}  // namespace

void write_flame_tree(JsonWriter& json, const analysis::StackProfile& profile) {
  std::vector<FlameFunction> functions;
  functions.reserve(profile.functions.size() + 2);
  for (const auto& function : profile.functions) functions.push_back({function});
  functions.push_back({{"all"}});
  functions.push_back({{std::string(kCutFrame)}});
  const std::vector<FlameNode> nodes = merge_stacks(profile, functions);
  if (nodes[0].value <= 0) return json.null();

  const analysis::StackProfile::Measure& measure = profile.measures[profile.main_measure];
  json.open_object();
  json.member("measure", measure.name)
      .member("is_time", measure.unit == analysis::StackProfile::Unit::nanoseconds);
  json.member("is_estimated", profile.has_estimated_callers)
      .key("functions")
      .list(functions, [&](const FlameFunction& it) {
        json.tuple(it.function.name, profile.modules[it.function.module].name, it.function.is_inlined,
                   it.total);
      });
  json.key("frames").open_list();
  for (std::vector<std::pair<size_t, size_t>> waiting = {{0, 0}}; !waiting.empty();) {
    const auto [node, depth] = waiting.back();
    waiting.pop_back();
    if (nodes[node].value < nodes[0].value / kFinestFlame) continue;
    json.tuple(depth, nodes[node].function, nodes[node].value);
    for (auto child = nodes[node].children.rbegin(); child != nodes[node].children.rend(); ++child)
      waiting.emplace_back(child->second, depth + 1);
  }
  json.close_list();
  json.close_object();
}

}  // namespace weft::outputs

#include "analysis/hotspots.h"

#include <algorithm>

#include "analysis/profile_feeders.h"

namespace weft::analysis {
namespace {

class HotspotRows {
 public:
  explicit HotspotRows(size_t count) : rows_(count), last_stack_(count) {
    for (uint32_t index = 0; index < count; index++) rows_[index].index = index;
  }

  void add_self(uint32_t index, SampleShare share) { rows_[index].self += share; }
  void add_total(uint32_t index, const StackProfile::Stack& stack) {
    if (std::exchange(last_stack_[index], &stack) != &stack) rows_[index].total += share_of(stack);
  }

  std::vector<Hotspots::Row> take() {
    std::erase_if(rows_, [](const Hotspots::Row& row) { return row.total.samples == 0; });
    std::ranges::stable_sort(rows_, std::greater(), [](const Hotspots::Row& row) {
      return std::pair(row.self.weight, row.total.weight);
    });
    return std::move(rows_);
  }

 private:
  std::vector<Hotspots::Row> rows_;
  std::vector<const StackProfile::Stack*> last_stack_;
};

std::vector<Hotspots::Node> sampled_call_tree(const StackProfile& profile) {
  std::vector<Hotspots::Node> tree(1);
  std::unordered_map<uint64_t, uint32_t> callees;
  for (const StackProfile::Stack& stack : profile.stacks) {
    uint32_t node = 0;
    const auto descend = [&](std::optional<uint32_t> function) {
      if (function && tree[node].function == function) return;
      const auto [callee, is_new] =
          callees.try_emplace(uint64_t{node} << 32 | function.value_or(UINT32_MAX), tree.size());
      if (is_new) {
        tree[node].callees.push_back(callee->second);
        tree.push_back({function});
      }
      node = callee->second;
      tree[node].total += share_of(stack);
    };
    if (stack.is_cut) descend(std::nullopt);
    for (size_t depth = stack.locations.size(); depth-- > 0;) {
      const std::vector<StackProfile::Frame>& frames = profile.locations[stack.locations[depth]].frames;
      for (size_t inlined = frames.size(); inlined-- > 0;) descend(frames[inlined].function);
    }
    tree[node].self += share_of(stack);
  }
  for (Hotspots::Node& node : tree)
    std::ranges::stable_sort(node.callees, std::greater(),
                             [&](uint32_t callee) { return tree[callee].total.weight; });
  return tree;
}

template <typename Key, typename Entry>
std::vector<Entry> heaviest_first(const std::map<Key, Entry>& entries) {
  std::vector<Entry> sorted;
  sorted.reserve(entries.size());
  for (const auto& [key, entry] : entries) sorted.push_back(entry);
  std::ranges::stable_sort(sorted, std::greater(), [](const Entry& entry) { return entry.self.weight; });
  return sorted;
}

}  // namespace

SampleShare share_of(const StackProfile::Stack& stack) {
  return {static_cast<uint64_t>(stack.values[kSampleCount]),
          static_cast<uint64_t>(stack.values[kSampleAmount])};
}

Hotspots find_hotspots(const StackProfile& profile) {
  SampleShare all;
  HotspotRows modules(profile.modules.size());
  HotspotRows functions(profile.functions.size());
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, Hotspots::Line> lines;
  std::map<std::string, Hotspots::Thread> threads;
  for (const StackProfile::Stack& stack : profile.stacks) {
    const SampleShare share = share_of(stack);
    const StackProfile::Location& innermost = profile.locations[stack.locations.front()];
    all += share;
    modules.add_self(innermost.module, share);
    functions.add_self(innermost.frames.back().function, share);
    threads.try_emplace(stack.thread, Hotspots::Thread{stack.thread}).first->second.self += share;
    if (const StackProfile::Frame& frame = innermost.frames.front(); frame.line != 0)
      lines.try_emplace({frame.file, frame.line, frame.function}, Hotspots::Line{frame}).first->second.self +=
          share;
    for (const uint32_t location : stack.locations) {
      modules.add_total(profile.locations[location].module, stack);
      for (const StackProfile::Frame& frame : profile.locations[location].frames)
        functions.add_total(frame.function, stack);
    }
  }
  return {all,
          modules.take(),
          functions.take(),
          heaviest_first(lines),
          heaviest_first(threads),
          sampled_call_tree(profile)};
}

}  // namespace weft::analysis

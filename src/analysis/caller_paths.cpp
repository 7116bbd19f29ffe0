#include "analysis/caller_paths.h"

#include <algorithm>
#include <queue>

namespace weft::analysis {
namespace {

constexpr size_t kLongestCallerPath = 128;

}  // namespace

CallerPaths::CallerPaths(const std::vector<Arc>& arcs, size_t functions)
    : callers_(functions), way_out_(functions) {
  std::vector<std::vector<const Arc*>> callees(functions);
  std::priority_queue<std::pair<uint64_t, const Arc*>> reachable;
  for (const Arc& arc : arcs) {
    if (arc.caller != arc.callee) callers_[arc.callee].push_back(arc);
    arc.caller ? callees[*arc.caller].push_back(&arc) : reachable.emplace(arc.weight, &arc);
  }
  for (std::vector<Arc>& callers : callers_) std::ranges::stable_sort(callers, std::greater(), &Arc::weight);
  while (!reachable.empty()) {
    const Arc& arc = *reachable.top().second;
    reachable.pop();
    if (way_out_[arc.callee]) continue;
    way_out_[arc.callee] = arc;
    for (const Arc* next : callees[arc.callee]) reachable.emplace(next->weight, next);
  }
}

bool CallerPaths::certain_path(const Arc& arc, Path& path) const {
  path = {arc.callee};
  for (auto function = arc.caller; function; function = callers_[*function].front().caller) {
    path.push_back(*function);
    if (callers_[*function].size() != 1 || path.size() == kLongestCallerPath) return false;
  }
  return true;
}

void CallerPaths::split(const Arc& arc, uint64_t amount, uint64_t least, const Visit& visit) const {
  Path path = {arc.callee};
  climb(path, arc.caller, amount, std::max<uint64_t>(least, 1), visit);
}

void CallerPaths::climb(Path& path, std::optional<Function> caller, uint64_t amount, uint64_t least,
                        const Visit& visit) const {
  if (!caller || path.size() >= 2 * kLongestCallerPath) return visit(path, caller.has_value(), amount);
  path.push_back(*caller);
  std::vector<const Arc*> ways;
  unsigned __int128 whole = 0;
  if (amount >= least && path.size() < kLongestCallerPath) {
    for (const Arc& arc : callers_[*caller]) {
      if (arc.weight == 0 || std::find(path.begin() + 1, path.end(), arc.caller) != path.end()) continue;
      ways.push_back(&arc);
      whole += arc.weight;
    }
  }
  // The heaviest way gets what is too little to go by itself.
  uint64_t rest = amount;
  for (size_t way = 1; way < ways.size(); way++) {
    const auto part =
        static_cast<uint64_t>(static_cast<unsigned __int128>(amount) * ways[way]->weight / whole);
    if (part < least) break;
    climb(path, ways[way]->caller, part, least, visit);
    rest -= part;
  }
  const std::optional<Arc> last = ways.empty() ? way_out_[*caller] : *ways.front();
  last ? climb(path, last->caller, rest, ways.empty() ? UINT64_MAX : least, visit) : visit(path, true, rest);
  path.pop_back();
}

}  // namespace weft::analysis

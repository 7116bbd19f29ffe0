#include "features/calls/tally.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "features/calls/call_area.h"

namespace weft::calls {
namespace {

constexpr std::array kDoubtCounters = {&CallDoubts::unwound, &CallDoubts::entry_not_seen,
                                       &CallDoubts::cut_at_tail_call, &CallDoubts::too_deep,
                                       &CallDoubts::caller_not_kept};
constexpr std::array kArcCounters = {&ArcTally::calls, &ArcTally::self, &ArcTally::total};

void reduce(uint64_t& counter, uint64_t amount) { counter -= std::min(counter, amount); }

}  // namespace

void Tally::add(uint32_t caller, uint32_t callee, ArcTally arc) {
  if (callee > layout::kMaxCalledFunctions) return;
  if (arcs.size() >= kMostArcs && !arcs.contains({caller, callee})) caller = layout::kCallerNotKept;
  ArcTally& sum = arcs[{caller, callee}];
  for (const auto counter : kArcCounters) sum.*counter += arc.*counter;
}

void Tally::add(const Tally& other) {
  for (const auto& [key, arc] : other.arcs) add(key.first, key.second, arc);
  for (const auto counter : kDoubtCounters) doubts.*counter += other.doubts.*counter;
  lost += other.lost;
}

void Tally::subtract(const Tally& other) {
  for (const auto& [key, arc] : other.arcs) {
    const auto found = arcs.find(key);
    if (found == arcs.end()) continue;
    for (const auto counter : kArcCounters) reduce(found->second.*counter, arc.*counter);
  }
  for (const auto counter : kDoubtCounters) reduce(doubts.*counter, other.doubts.*counter);
  reduce(lost, other.lost);
}

void CountedPeriods::reset(Tally so_far) {
  if (at_pause_) at_pause_ = so_far;
  left_out_ = std::move(so_far);
}

void CountedPeriods::set_paused(bool paused, Tally so_far) {
  if (paused == at_pause_.has_value()) return;
  if (paused) {
    at_pause_ = std::move(so_far);
    return;
  }
  so_far.subtract(*std::exchange(at_pause_, std::nullopt));
  left_out_.add(so_far);
}

Tally CountedPeriods::counted(Tally so_far) const {
  if (at_pause_) so_far = *at_pause_;
  so_far.subtract(left_out_);
  return so_far;
}

CallGraph graph_of(const Tally& tally, const FunctionOfId& function_of, double units_per_ns) {
  CallGraph graph{.doubts = tally.doubts};
  std::unordered_map<uint32_t, uint32_t> places;
  const auto place_of = [&](uint32_t id) -> std::optional<uint32_t> {
    const CalledFunction* function = function_of(id);
    if (function == nullptr) return std::nullopt;
    const auto [place, is_new] = places.try_emplace(id, graph.functions.size());
    if (is_new) graph.functions.push_back(*function);
    return place->second;
  };
  const auto nanoseconds = [&](uint64_t units) {
    return static_cast<uint64_t>(std::min(static_cast<double>(units) / units_per_ns, 0x1p63));
  };
  for (const auto& [key, arc] : tally.arcs) {
    if (arc.calls == 0 && arc.self == 0 && arc.total == 0) continue;
    const std::optional<uint32_t> callee = place_of(key.second);
    if (!callee) continue;
    if (key.first == layout::kCallerNotKept) graph.doubts.caller_not_kept += arc.calls;
    graph.arcs.push_back(
        {place_of(key.first), *callee, arc.calls, nanoseconds(arc.self), nanoseconds(arc.total)});
  }
  return graph;
}

}  // namespace weft::calls

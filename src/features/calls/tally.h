// Counters by caller and callee, in ticks or in nanoseconds. Those in a target only ever grow, so a reset
// and a pause are subtractions.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "features/calls/call_graph.h"

namespace weft::calls {

struct ArcTally {
  uint64_t calls = 0;
  uint64_t self = 0;
  uint64_t total = 0;
};

struct Tally {
  // Threads come and go, and a target can write any ids. Past this, new callers are not kept.
  static constexpr size_t kMostArcs = 1 << 19;

  // By the ids of caller and callee. The caller may be layout::kNoCaller or layout::kCallerNotKept.
  std::map<std::pair<uint32_t, uint32_t>, ArcTally> arcs;
  CallDoubts doubts;
  uint64_t lost = 0;  // calls that are in no arc

  void add(uint32_t caller, uint32_t callee, ArcTally arc);
  void add(const Tally& other);
  // Stops at zero.
  void subtract(const Tally& other);
};

// Each method takes all that has been counted so far.
class CountedPeriods {
 public:
  void reset(Tally so_far);
  void set_paused(bool paused, Tally so_far);
  [[nodiscard]] Tally counted(Tally so_far) const;

 private:
  Tally left_out_;
  std::optional<Tally> at_pause_;
};

// Gives null for an id that no function has.
using FunctionOfId = std::function<const CalledFunction*(uint32_t id)>;

CallGraph graph_of(const Tally& tally, const FunctionOfId& function_of, double units_per_ns);

}  // namespace weft::calls

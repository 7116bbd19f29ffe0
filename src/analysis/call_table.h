// The call graphs of `weft calls`, by function.
#pragma once

#include <vector>

#include "trace/items.h"

namespace weft::analysis {

struct CallTally {
  uint64_t calls = 0;
  uint64_t self_ns = 0;
  uint64_t total_ns = 0;
};

// The calls between a function and one other.
struct CallNeighbour {
  const trace::CalledFunction* function = nullptr;
  CallTally tally;
};

struct CallRow {
  const trace::CalledFunction* function = nullptr;
  CallTally tally;
  // The most total time first.
  std::vector<CallNeighbour> callers;
  std::vector<CallNeighbour> callees;
};

// The most self time first. The rows point into the graph.
std::vector<CallRow> call_rows(const trace::CallGraph& graph);

// The latest graph of user code, and that of the kernel.
class CallGraphs {
 public:
  void take(const trace::CallGraph& graph);
  [[nodiscard]] const std::vector<trace::CallGraph>& all() const { return graphs_; }

 private:
  std::vector<trace::CallGraph> graphs_;
};

std::string_view module_name_of(const trace::CalledFunction& function);

}  // namespace weft::analysis

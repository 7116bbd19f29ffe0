// The stacks and calls of all tables together: what pprof, folded, gmon and the flame graph show.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "trace/items.h"

namespace weft::analysis {

// Its parts refer to each other by index.
struct StackProfile {
  enum class Unit : uint8_t { count, nanoseconds };

  struct Measure {
    std::string name;  // "samples", "cpu-clock", "calls", "wait"
    Unit unit = Unit::count;
  };

  struct Module {
    std::string name;
    std::string path;  // empty for code that has no file
    std::string build_id;
  };

  // The clones and the cold parts of a function are one, and so are all its inlined copies.
  struct Function {
    std::string name;
    uint32_t module = 0;
    bool is_inlined = false;
  };

  struct Frame {
    uint32_t function = 0;
    uint32_t file = 0;  // in `files`, whose first is empty
    uint32_t line = 0;
  };

  // One instruction.
  struct Location {
    uint32_t module = 0;
    FileAddress address;
    FileRange code;             // the address and size of the real function around it; may be empty
    std::vector<Frame> frames;  // innermost first, and at least one; the last is the real function
  };

  struct Stack {
    std::vector<uint32_t> locations;                          // innermost first, and at least one
    std::vector<std::pair<std::string, std::string>> labels;  // names and values
    bool is_cut = false;
    std::vector<int64_t> values;  // for each measure, of the innermost location alone
  };

  // Exact, never inferred from samples.
  struct Arc {
    uint32_t caller = 0;  // any location in the caller
    uint32_t callee = 0;
    uint64_t count = 0;
  };

  std::vector<Measure> measures;
  size_t main_measure = 0;  // for formats that have room for one
  uint64_t period_ns = 0;   // if the main measure counts samples that each stand for this much time
  std::optional<size_t> sampled_measure;  // what samples stand for
  uint64_t mean_period = 0;               // in its unit
  bool has_estimated_callers = false;

  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<std::string> files{""};
  std::vector<Location> locations;
  std::vector<Stack> stacks;
  std::vector<Arc> arcs;
};

// A table of calls knows callers, not stacks.
enum class Callers : uint8_t {
  certain,    // a stack is cut at the first function that has several
  estimated,  // its main measure is split among those, by the table's `total_ns`
};

// Of the tables that have measures and a stack, or a caller.
StackProfile profile_of(const trace::TableList& tables, Callers callers = Callers::certain);

// Values come from files, so a sum must not be undefined.
inline void add_wrapping(int64_t& sum, int64_t value) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(value));
}

}  // namespace weft::analysis

// Weighted stacks and counted calls, whichever command recorded them: what pprof, folded and gmon export.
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
    std::vector<uint32_t> locations;  // innermost first, and at least one
    std::string thread;               // its name, if known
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
  uint64_t start_unix_ns = 0;
  uint64_t duration_ns = 0;
  std::vector<std::string> command;

  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<std::string> files{""};
  std::vector<Location> locations;
  std::vector<Stack> stacks;
  std::vector<Arc> arcs;
};

// Merges what is equal, so that a profile grows with the distinct stacks and not with time.
class StackProfileBuilder {
 public:
  // These give the index of the one that has been added before, if there is one.
  size_t measure(std::string_view name, StackProfile::Unit unit);
  // Only `functions` and `module` are needed; gmon also needs `file_address` and `code`.
  uint32_t location(const trace::Symbol& symbol);

  // From now on location_at() knows the symbol's address.
  void name(const trace::Symbol& symbol);
  uint32_t location_at(trace::AddressSpaceId space, uint64_t address);
  // Of a value that has Encoding::stack.
  std::vector<uint32_t> locations_of(trace::AddressSpaceId space, ByteView addresses);

  size_t stack(std::vector<uint32_t> locations, bool is_cut = false, std::string_view thread = {});
  void add(size_t stack, size_t measure, int64_t value);
  void add_arc(uint32_t caller, uint32_t callee, uint64_t count);
  // Keeps the names.
  void forget_stacks();

  StackProfile& profile() { return profile_; }

 private:
  uint32_t module_of(const trace::Symbol& symbol);
  uint32_t function_of(uint32_t module, const std::string& name, bool is_inlined);
  uint32_t file_of(const std::string& path);

  StackProfile profile_;
  std::map<std::tuple<std::string, std::string, std::string>, uint32_t> modules_;
  std::map<std::tuple<uint32_t, bool, std::string>, uint32_t> functions_;
  std::unordered_map<std::string, uint32_t> files_{{"", 0}};
  std::map<std::tuple<uint32_t, uint64_t, uint32_t>, uint32_t> locations_;
  std::unordered_map<trace::AddressSpaceId, std::unordered_map<uint64_t, uint32_t>> named_;
  std::unordered_map<std::string, size_t> stacks_;
  std::map<std::pair<uint32_t, uint32_t>, size_t> arcs_;
};

// Values come from files, so a sum must not be undefined.
inline void add_wrapping(int64_t& sum, int64_t value) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(value));
}

}  // namespace weft::analysis

#include <algorithm>

#include "analysis/call_table.h"
#include "analysis/profile_feeders.h"

namespace weft::analysis {
namespace {

constexpr size_t kLongestCallerChain = 128;

// A graph knows callers, not stacks. What lies under a function is certain only if it has a single caller.
class CallerChains {
 public:
  explicit CallerChains(const trace::CallGraph& graph) : callers_(graph.functions.size()) {
    for (const trace::CallArc& arc : graph.arcs) {
      if (arc.caller != arc.callee) callers_.at(arc.callee).push_back(arc.caller);
    }
  }

  // Appends `function` and its callers for as long as they are certain. Returns whether that is all.
  bool append(std::optional<uint32_t> function, std::vector<uint32_t>& stack) const {
    for (; function; function = callers_[*function].front()) {
      stack.push_back(*function);
      if (callers_[*function].size() != 1 || stack.size() == kLongestCallerChain) return false;
    }
    return true;
  }

 private:
  std::vector<std::vector<std::optional<uint32_t>>> callers_;  // other than the function itself
};

trace::Symbol symbol_of_entry(const trace::CalledFunction& function) {
  return {.functions = {function.name},
          .module = std::string(module_name_of(function)),
          .lines = {{function.file, function.line}},
          .file_address = function.address,
          .code = {function.address, function.address + function.size},
          .path = function.module,
          .build_id = function.build_id};
}

class CallFeeder final : public ProfileFeeder {
 public:
  void take(const trace::Item& item, StackProfileBuilder& /*builder*/) override {
    if (const auto* graph = std::get_if<trace::CallGraph>(&item)) graphs_.take(*graph);
  }

  void finish(StackProfileBuilder& builder) override {
    for (const trace::CallGraph& graph : graphs_.all()) feed(graph, builder);
  }

 private:
  static void feed(const trace::CallGraph& graph, StackProfileBuilder& builder) {
    const size_t calls = builder.measure("calls", StackProfile::Unit::count);
    const size_t time = builder.profile().main_measure =
        builder.measure("time", StackProfile::Unit::nanoseconds);
    std::vector<uint32_t> locations;
    locations.reserve(graph.functions.size());
    for (const trace::CalledFunction& function : graph.functions)
      locations.push_back(builder.location(symbol_of_entry(function)));
    const uint32_t outside = builder.location({.functions = {"[not probed]"}});

    const CallerChains chains(graph);
    for (const trace::CallArc& arc : graph.arcs) {
      std::vector<uint32_t> frames = {arc.callee};
      const bool is_whole = chains.append(arc.caller, frames);
      for (uint32_t& frame : frames) frame = locations[frame];
      const size_t stack = builder.stack(std::move(frames), !is_whole);
      builder.add(stack, calls, static_cast<int64_t>(arc.calls));
      builder.add(stack, time, static_cast<int64_t>(arc.self_ns));
      builder.add_arc(arc.caller ? locations[*arc.caller] : outside, locations[arc.callee], arc.calls);
    }
  }

  CallGraphs graphs_;
};

}  // namespace

std::unique_ptr<ProfileFeeder> make_call_feeder() { return std::make_unique<CallFeeder>(); }

}  // namespace weft::analysis

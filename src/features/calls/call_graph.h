// The totals of `weft calls`, and the tables that they become.
#pragma once

#include "outputs/view.h"

namespace weft::calls {

struct CalledFunction {
  std::string name;
  std::string module;  // its path
  FileAddress address;
  uint64_t size = 0;
  std::string file;  // empty if unknown
  uint32_t line = 0;
  std::string build_id;        // the module's
  std::optional<Error> doubt;  // why its calls may differ from the source's
};

// All calls of one function from another. Functions are places in CallGraph::functions.
struct CallArc {
  std::optional<uint32_t> caller;  // the nearest of the functions on the stack, if there is one
  uint32_t callee = 0;
  uint64_t calls = 0;  // not those that were open when the recording began
  uint64_t self_ns = 0;
  uint64_t total_ns = 0;  // of the calls that were not inside another call of the callee
};

// Numbers of calls that are counted, and of which something else is not exact.
struct CallDoubts {
  uint64_t unwound = 0;         // left by an exception or a longjmp
  uint64_t entry_not_seen = 0;  // returns, whose calls are not counted
  uint64_t cut_at_tail_call = 0;
  uint64_t too_deep = 0;
  uint64_t caller_not_kept = 0;
};

struct CallGraph {
  bool is_in_kernel = false;
  std::vector<CalledFunction> functions;
  std::vector<CallArc> arcs;
  CallDoubts doubts;
  std::optional<uint64_t> overhead_ns;  // an estimate of what weft added to the times
};

// The tables `function` and `call_arc` begin alike, and a function has the same StackId in both.
enum CallColumn : uint8_t { kFunction, kCalls, kSelf, kTotal, kCaller, kDoubt = kCaller };
// Of the closing table `calls`, which has one row.
enum ClosingColumn : uint8_t {
  kSide,
  kAllCalls,
  kOverhead,
  kUnwound,
  kEntryNotSeen,
  kCutAtTailCall,
  kTooDeep,
  kCallerNotKept
};

void add_tables(trace::TableList& tables, const CallGraph& graph);
std::optional<trace::TableList> upgrade(std::string_view subcommand, std::span<const trace::OldTotals> old);
std::unique_ptr<outputs::View> make_view();

}  // namespace weft::calls

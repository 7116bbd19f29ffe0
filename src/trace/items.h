// A recording is a stream of items. The same stream goes to a trace file, or comes from one, or is printed.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "error/result.h"
#include "trace/schema.h"

namespace weft::trace {

// Comes first.
struct Run {
  std::string subcommand;            // "trace"
  std::vector<std::string> command;  // the target's
  int32_t pid = 0;
  ClockSample start;
  uint64_t start_unix_ns = 0;
  double ticks_per_ns = 1;  // a first estimate, for times that no two clock samples enclose
  std::string machine;      // its name, kernel and processors
};

// Comes before the schemas of its probe.
struct Probe {
  uint32_t id = 0;       // from 1
  std::string location;  // as typed
  std::string text;      // the whole probe
};

// Names the code addresses of one process for as long as no library is unloaded from it.
using AddressSpaceId = uint32_t;

struct SourceLine {
  std::string file;  // empty if unknown
  uint32_t line = 0;
};

// Comes before the first record that holds the address: in a stack, as a code address, or as a pointer to
// a function. An address that has no name gets no item.
struct Symbol {
  AddressSpaceId space = 0;
  RuntimeAddress address;
  std::vector<std::string> functions;  // innermost first: several where functions were inlined
  std::string module;

  // For profiles and their exports. Each is empty or zero where it is not known.
  std::vector<SourceLine> lines;  // where in each of `functions`
  FileAddress file_address;       // of a byte of the instruction; for a return address, of the call
  FileRange code;                 // the piece of the outermost function that holds it
  std::string path;               // of the module
  std::string build_id;           // in hexadecimal
};

// Whole records of one thread, in the order of their ticks. The bytes live until `accept` returns.
struct Events {
  int32_t pid = 0;
  int32_t tid = 0;
  AddressSpaceId space = 0;
  ByteView records;
};

// No later record has fewer ticks than `ticks`. `clock` was sampled after all records so far were made.
struct Watermark {
  uint64_t ticks = 0;
  ClockSample clock;
  bool is_urgent = false;  // all before it is to be printed or stored now
};

struct AggregateRow {
  AddressSpaceId space = 0;
  Bytes key;  // a record; empty without `by`
  uint64_t count = 0;
  uint64_t value = 0;             // the sum, minimum or maximum
  std::vector<uint64_t> buckets;  // kHistogramBuckets of them for `hist`
};

// Rows whose keys read the same, here or in another item of the same action, are still to be merged.
struct Aggregate {
  Aggregation aggregation;
  std::vector<AggregateRow> rows;
  uint64_t dropped = 0;  // hits whose key found no room
};

enum class Method : uint8_t {
  jump = 0,
  short_jump = 1,
  redirect = 2,
  trap = 3,
  kprobe = 4,
  fentry = 5,
  tracepoint = 6
};

struct Site {
  std::string function;
  std::string module;
  FileAddress address;
  Method method = Method::jump;
  std::string file;  // empty if unknown
  uint32_t line = 0;
  bool inlined = false;
  std::optional<Error> doubt;  // why its hits may differ from the source's
};

// A place that the probe names and does not cover.
struct SkippedSite {
  std::string function;
  std::string module;
  FileAddress address;
  Error reason;
};

struct ProbeTotals {
  uint32_t probe = 0;
  uint64_t events = 0;
  uint64_t lost_ring_full = 0;
  uint64_t lost_table_full = 0;
  uint64_t faults = 0;  // hits at which the condition, or an aggregated or assigned value, could not be read
  std::vector<Site> sites;
  std::vector<SkippedSite> skipped;
  // The kernel did not run a kernel probe: it would have run inside itself, or a kretprobe had no room.
  uint64_t lost_in_kernel = 0;
  uint64_t overwritten = 0;      // by a flight recorder, before a snapshot took them
  uint64_t unwound = 0;          // calls that left without returning
  uint64_t suspended_loads = 0;  // not tried, since they had faulted many times in a row
  // Why its count may differ from the source's, besides what its sites and its skipped sites say.
  std::vector<Error> doubts;
  uint64_t lost_no_slot = 0;  // hits in threads for which --memory left no room

  [[nodiscard]] uint64_t lost() const {
    return lost_ring_full + lost_table_full + lost_in_kernel + lost_no_slot;
  }
};

// For kernel events that are no probe's.
struct KernelTotals {
  std::string category;
  uint64_t events = 0;
  uint64_t lost_ring_full = 0;
  uint64_t lost_table_full = 0;
  // The kernel skipped a program that would have run inside itself. The event may have been any process's.
  uint64_t lost_nested = 0;
  bool is_ordered_by_time = false;  // and not exactly, among the thread's user events
};

// How `weft profile` did.
struct SamplingTotals {
  std::string event;
  uint64_t frequency = 0;  // one of these two
  uint64_t period = 0;
  bool by_ptrace = false;
  bool has_kernel = false;
  uint64_t taken = 0;
  uint64_t lost = 0;
  uint64_t unresolved = 0;  // samples in code that has no name
  // Samples whose stacks end before the outermost frame.
  uint64_t cut_too_deep = 0;
  uint64_t cut_no_rule = 0;
  // What a thread does after its last sample is in none.
  std::optional<uint64_t> unsampled_ns;
  uint64_t threads_ended = 0;
};

// One event of `weft stat`. The two times differ when events took turns on too few counters.
struct Counter {
  std::string event;
  std::string generic_name;  // the kernel's, whichever alias was typed; empty for other events
  bool is_duration = false;
  bool is_user_only = false;
  std::string missing;  // why it was not counted: "unsupported" or "forbidden"
  uint64_t count = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  uint64_t elapsed_ns = 0;                  // on the wall clock, without pauses
  std::vector<std::string> cores_left_out;  // the kinds of a hybrid processor's cores that lack the event
};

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

// The totals so far of `weft calls`. A later one of the same side takes its place.
struct CallGraph {
  bool is_in_kernel = false;
  std::vector<CalledFunction> functions;
  std::vector<CallArc> arcs;
  CallDoubts doubts;
  std::optional<uint64_t> overhead_ns;  // an estimate of what weft added to the times
};

// One lock as one site has taken it.
struct LockTotals {
  int32_t pid = 0;  // 0 for the kernel's
  RuntimeAddress address;
  std::string name;       // empty if it has none
  std::string kind;       // "mutex", "read", "write", "spin", or one of the kernel's
  uint32_t site = 0;      // a place in LockTable::sites
  bool has_holds = true;  // or else only its waits are known

  uint64_t count = 0;
  uint64_t holds = 0;  // those that have ended, without the inner ones of a recursion
  uint64_t hold_total_ns = 0;
  uint64_t hold_max_ns = 0;
  uint64_t contended = 0;
  uint64_t wait_total_ns = 0;
  uint64_t wait_max_ns = 0;
  uint64_t blocked_others = 0;
  uint64_t blocked_others_ns = 0;
  uint64_t failed_tries = 0;
  uint64_t timeouts = 0;
};

// A hold or a wait that has not ended.
struct OpenLock {
  uint32_t row = 0;  // a place in LockTable::rows
  int32_t tid = 0;
  bool is_waiting = false;
  uint64_t duration_ns = 0;
};

// The totals of `weft locks`.
struct LockTable {
  bool is_in_kernel = false;
  std::vector<Symbol> sites;  // one without functions stands for a site that was not seen
  std::vector<LockTotals> rows;
  std::vector<OpenLock> open;
  uint64_t lost = 0;  // acquisitions and waits that are in no row
};

// Comes last. A stream without it was cut short.
struct Summary {
  ClockSample end;
  std::vector<ProbeTotals> probes;
  std::vector<Error> notices;  // whatever else makes the recording less than complete
  std::vector<KernelTotals> kernel;
  std::optional<SamplingTotals> sampling;
  std::vector<Counter> counters;
  std::optional<LockTable> locks;
  uint64_t memory_added = 0;                 // the most address space that weft had in one process, in bytes
  std::optional<uint64_t> longest_pause_ns;  // for which it held a thread; release 0.1.0 did not say
};

// The totals so far, while the recording goes on. Each replaces the one before, and the Aggregate items and
// the Summary at the end replace the last. A file holds a large one in parts.
struct Interim {
  Watermark watermark;  // the events up to here count towards it
  std::vector<Aggregate> aggregates;
  std::optional<Summary> summary;  // in the last part
};

// The totals start again: whatever is added up from events leaves out those up to here.
struct Reset {
  Watermark watermark;
};

// A thread's ring was full, some time since the collector's look before this one. The Summary counts these
// too.
struct Loss {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t events = 0;
  uint64_t seen_ns = 0;
};

using Item = std::variant<Run, Probe, Schema, Symbol, Events, Watermark, Aggregate, Summary, CallGraph,
                          Interim, Reset, Loss>;

class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<void> accept(const Item& item) = 0;
  // The stream has ended, with or without its summary.
  virtual Result<void> finish() = 0;
};

}  // namespace weft::trace

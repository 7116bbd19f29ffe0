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
#include "trace/table.h"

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

  // A filter sets these, and no file holds them.
  std::string filter;    // its options
  uint64_t from_ns = 0;  // since the start
  uint64_t to_ns = UINT64_MAX;
};

// Comes before the schemas of its probe.
struct Probe {
  uint32_t id = 0;       // from 1
  std::string location;  // as typed
  std::string text;      // the whole probe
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
  std::vector<uint64_t> buckets;  // as its RowKind says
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
  tracepoint = 6,
  watchpoint = 7,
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
  uint64_t lost_not_shown = 0;      // switches and wake-ups that the kernel kept from its tracepoints

  [[nodiscard]] uint64_t lost() const { return lost_ring_full + lost_table_full + lost_not_shown; }
};

// The totals that a feature keeps. They come before the Interim or the Summary, and replace those before.
struct Tables {
  TableList all;
  bool is_interim = false;
};

// Format 1 has a message of each feature's own in the place of Tables. Only the reader of files sees it.
struct OldTotals {
  std::string message;
};

// Comes last. A stream without it was cut short.
struct Summary {
  ClockSample end;
  std::vector<ProbeTotals> probes;
  std::vector<Error> notices;  // whatever else makes the recording less than complete
  std::vector<KernelTotals> kernel;
  uint64_t memory_added = 0;                 // the most address space that weft had in one process, in bytes
  std::optional<uint64_t> longest_pause_ns;  // for which it held a thread; release 0.1.0 did not say
  std::vector<OldTotals> old_totals;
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

// Before the thread's first events, where its name is known. A later one replaces it.
struct ThreadName {
  int32_t pid = 0;
  int32_t tid = 0;
  std::string name;
};

using Item = std::variant<Run, Probe, Schema, Symbol, Events, Watermark, Aggregate, Summary, Tables,
                          OldTotals, Interim, Reset, Loss, ThreadName>;

class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<void> accept(const Item& item) = 0;
  // The stream has ended, with or without its summary.
  virtual Result<void> finish() = 0;
};

}  // namespace weft::trace

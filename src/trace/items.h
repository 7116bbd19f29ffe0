// A recording is a stream of items. The same stream goes to a trace file, or comes from one, or is printed.
#pragma once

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
};

// Comes before the schemas of its probe.
struct Probe {
  uint32_t id = 0;       // from 1
  std::string location;  // as typed
  std::string text;      // the whole probe
};

// Names the code addresses of one process for as long as no library is unloaded from it.
using AddressSpaceId = uint32_t;

// Comes before the first record that holds the address: in a stack, as a code address, or as a pointer to
// a function. An address that has no name gets no item.
struct Symbol {
  AddressSpaceId space = 0;
  RuntimeAddress address;
  std::vector<std::string> functions;  // innermost first: several where functions were inlined
  std::string module;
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

  [[nodiscard]] uint64_t lost() const { return lost_ring_full + lost_table_full + lost_in_kernel; }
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

// Comes last. A stream without it was cut short.
struct Summary {
  ClockSample end;
  std::vector<ProbeTotals> probes;
  std::vector<Error> notices;  // whatever else makes the recording less than complete
  std::vector<KernelTotals> kernel;
};

using Item = std::variant<Run, Probe, Schema, Symbol, Events, Watermark, Aggregate, Summary>;

class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<void> accept(const Item& item) = 0;
  // The stream has ended, with or without its summary.
  virtual Result<void> finish() = 0;
};

}  // namespace weft::trace

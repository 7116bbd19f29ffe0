// What a recording gets from the kernel: ordinary records, from sources that the collector's thread polls.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "kernel/process_filter.h"
#include "kernel/process_views.h"
#include "lang/compiler.h"
#include "lang/map_contents.h"
#include "layout/ring_stamp.h"
#include "layout/thread_slot.h"
#include "process/selection.h"
#include "trace/items.h"

namespace weft::kernel {

class SourceOutput {
 public:
  virtual ~SourceOutput() = default;

  // Before the first record that uses it.
  virtual void define(const trace::Schema& schema) = 0;
  // Before the first record that holds the address. A kernel address has its name in every space.
  virtual void name(const trace::Symbol& symbol) = 0;
  // One whole, padded record, which is copied. Its `ticks` hold CLOCK_MONOTONIC nanoseconds. A source's
  // records of one thread keep the order in which they come. With a stamp, that decides the order between
  // the record and the thread's user events; without one, time does.
  virtual void add(int32_t pid, int32_t tid, ByteView record, const layout::RingStamp& stamp) = 0;
  // For a record with user addresses, which the source has named in a space of its own.
  virtual void add_in_space(int32_t pid, int32_t tid, trace::AddressSpaceId /*space*/, ByteView record) {
    add(pid, tid, record, {});
  }
  void add(int32_t pid, int32_t tid, ByteView record) { add(pid, tid, record, {}); }
};

// What is known so far. The sources add to it.
struct SourceTotals {
  // It has an entry for each probe, whose `events` are counted already.
  trace::Summary& summary;
  std::vector<trace::Aggregate>& aggregates;
  trace::TableList& tables;
  std::vector<ir::MapContents>& maps;
  // How many records of the schema are in the trace: with an event limit, not all that were added.
  std::function<uint64_t(uint32_t schema)> events_of;
};

// Made on the main thread. From then on, only is_following() and site_count() are called there.
class Source {
 public:
  struct Progress {
    // No later record is older than this. UINT64_MAX from a source that makes no records.
    uint64_t complete_until_ns = 0;
    bool more_to_read = false;   // it stopped early, so poll again without a pause
    bool wants_to_stop = false;  // a probe has asked for the recording's end
  };

  virtual ~Source() = default;

  // Called about each millisecond. It does not block, and gives at most some megabytes.
  virtual Result<Progress> poll(SourceOutput& output) = 0;
  // Stops recording. It is then polled until it has no more to read.
  virtual void stop() = 0;
  // Adds the aggregates, sites, losses and notices so far, and keeps them all: it is called any number of
  // times between polls. It may define schemas and name addresses.
  virtual Result<void> add_totals(SourceOutput& output, SourceTotals& totals) = 0;
  // The last such call, after stop() and the last poll.
  virtual Result<void> finish(SourceOutput& output, SourceTotals& totals) {
    return add_totals(output, totals);
  }
  // It is still polled, and its records from the time of a pause are dropped for it. So this is for what it
  // adds up by itself, and to spare the target the cost.
  virtual void set_paused(bool /*paused*/) {}
  // Empties the aggregates that it keeps. Counts of losses stay.
  virtual void reset() {}
  // One more process is watched from now on. The source may have it already, as the child of another.
  virtual Result<void> add_process(int32_t /*pid*/) { return {}; }
  // For a source that follows children without the ProcessFilter: the recording outlasts its target for as
  // long as this is true.
  [[nodiscard]] virtual bool is_following() const { return false; }
  // Of the probes that it has put in place.
  [[nodiscard]] virtual size_t site_count() const { return 0; }
};

struct EventTargets {
  std::vector<int32_t> pids;  // at the start; none for every process, or if all are still to come
  bool all_processes = false;
  bool is_launched = false;  // the one process is weft's child, and waits before its exec
  bool follow = false;
  // For a process that cannot be watched. It fails if that leaves nothing to record.
  std::function<Result<void>(int32_t pid, Error cause)> leave_out;
};

struct SourceContext : EventTargets {
  process::Selection selection;
  std::optional<uint64_t> buffer_size;  // --buffer
  // Made at the first call, which fails without the rights to use BPF. It outlives the sources, and lets
  // nothing through until all of them are made.
  std::function<Result<ProcessFilter*>()> filter;
  // The recording's: it has all probes, and numbers their schemas. Use it only while the source is made.
  lang::Compiler& compiler;
  // For a schema that the compiler did not make. It can be kept, and called on any thread.
  std::function<uint32_t()> fresh_schema_id;
  // For what the user should hear at once.
  std::function<void(const Error&)> notify;
  std::optional<layout::SlotGeometry> slots;  // if a keeper gives the threads slots
  ProcessViews* views = nullptr;              // if kernel facts are wanted
  std::vector<uint32_t> probes_with_facts;
};

using SourceMaker = std::function<Result<std::unique_ptr<Source>>(const SourceContext&)>;

}  // namespace weft::kernel

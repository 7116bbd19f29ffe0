// Reads the slots of all threads and feeds the output. It has a thread of its own, so that output that
// blocks keeps neither the keeper nor a target waiting for an answer.
#pragma once

#include <atomic>
#include <deque>
#include <thread>

#include "base/mapping.h"
#include "process/protocol.h"
#include "recording/instrument.h"
#include "recording/kernel_feed.h"
#include "recording/mailbox.h"
#include "recording/preamble.h"
#include "recording/space_log.h"
#include "recording/table_totals.h"
#include "stacks/symbolizer.h"

namespace weft::recording {

struct Options;

namespace flight {
class Recorder;
}

// Its methods are in three files: collector.cpp (rings), collector_totals.cpp (totals and live control) and
// collector_flight.cpp.
class Collector {
 public:
  struct SchemaDefinition {
    trace::Schema schema;
    std::vector<trace::AddressField> address_fields;
    bool is_of_keys = false;  // and not of events
  };
  struct TableDefinition {
    trace::Aggregation aggregation;
    bool keyed = false;
  };
  using Definition = std::variant<SchemaDefinition, TableDefinition, trace::Probe>;

  struct TargetShared {
    process::TargetId target = 0;
    std::shared_ptr<Descriptor> file;
    std::shared_ptr<SpaceLog> spaces = std::make_shared<SpaceLog>(0);
  };
  // After the child's TargetShared, if it gets one. Its parent counts it in SharedHeader::threads_started.
  struct ChildInherited {
    process::TargetId target = 0;  // the parent
  };
  // Runs on the collector's thread, in order with the other changes.
  struct Job {
    std::function<void()> run;
    process::TargetId target = 0;
  };
  using Change = std::variant<TargetShared, process::ThreadStarted, process::ThreadEnded,
                              process::TargetEnded, process::TablesTaken, process::Died, ChildInherited, Job>;
  struct Totals {
    std::vector<trace::Aggregate> aggregates;
    trace::Summary summary;
    trace::TableList tables;
  };
  // Called by run_completions().
  using Done = std::function<void(const Result<void>&)>;

  Collector(const layout::SlotGeometry& geometry, size_t probe_count, std::optional<uint64_t> event_limit,
            stacks::Symbolizer& symbolizer, Instrument* instrument);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  // Before any code that uses it can run.
  void define(Definition definition);
  void post(Change change);
  // Before start(). `earlier` is a sample from some milliseconds ago.
  void add_sources(std::vector<kernel::Source*> sources, ClockSample earlier);
  // Before add_sources(): events are kept, and go out only in snapshots.
  void record_in_flight(const Options& options);
  // Before start(): a trace::Interim goes out that often.
  void set_interval(uint64_t nanoseconds) { interval_ns_ = nanoseconds; }
  // Before start(): adds to each summary what only the front end knows. It is called on either thread.
  void complete_summaries_with(std::function<void(trace::Summary&)> complete) {
    complete_summary_ = std::move(complete);
  }
  // `opening` are the Run and the Probes.
  Result<void> start(trace::Sink& sink, std::span<const trace::Item> opening = {});

  // Live control. None of these waits.
  void add_source(kernel::Source* source, ClockSample earlier);
  // After the TablesTaken of all targets.
  void release_table(uint32_t schema);
  // `take` runs on the collector's thread, and gives tables that their source will not report again.
  void keep_tables(std::function<std::vector<trace::Aggregate>(kernel::SourceOutput&)> take);
  void set_paused(bool paused, Done done);
  // After the TablesTaken of all targets.
  void reset(Done done);
  // For a flight recorder.
  void clear_history(Done done);
  // `sink` gets a whole stream, and is finished.
  void snapshot(std::shared_ptr<trace::Sink> sink, Done done);
  void read_totals(std::shared_ptr<Totals> totals, Done done);
  void run_completions();

  // Readable when there are requests for the keeper or completions, or when wants_to_stop() has changed.
  [[nodiscard]] int descriptor() const { return wake_front_end_.get(); }
  std::vector<process::Request> take_requests();
  // The limit is reached, or the output has failed.
  [[nodiscard]] bool wants_to_stop() const { return wants_to_stop_; }

  // Reads what is left, and gives the sink the aggregations.
  Result<trace::Summary> finish();

 private:
  struct ThreadReader {
    process::ThreadStarted thread;
    Mapping head;
    layout::Slot slot;
    std::optional<layout::RingReader> ring;
    uint64_t complete_until = 0;  // ticks
    uint64_t lost = 0;            // as far as a trace::Loss has told
  };
  struct TargetReader {
    std::shared_ptr<Descriptor> file;
    Mapping header;
    Mapping pool;
    std::shared_ptr<SpaceLog> spaces;
    uint32_t threads_started = 0;
    uint32_t tables_taken = 0;
    std::map<uint32_t, ThreadReader> threads;

    [[nodiscard]] trace::AddressSpaceId space_of_tables() const { return spaces->of_tables(tables_taken); }
  };
  struct KnownSchema {
    uint32_t probe = 0;
    uint16_t fixed_size = UINT16_MAX;
    std::vector<trace::AddressField> address_fields;
    bool follows_event = false;
  };
  // Waits until the events from before it was asked for have been delivered.
  struct Task {
    std::function<Result<void>()> run;
    Done done;
    ClockSample asked = sample_clocks();
  };

  void run();
  void pause_after(size_t bytes_read);
  void check(const Result<void>& outcome);
  void deliver(const trace::Item& item);
  void take_definitions();
  void take_changes();
  void ask_keeper(process::Request request);
  Result<void> add_thread(const process::ThreadStarted& thread);
  void close_thread(TargetReader& target, ThreadReader& thread, uint64_t ticks);
  [[nodiscard]] ThreadArea area_of(const TargetReader& target, const ThreadReader& thread) const;
  [[nodiscard]] std::vector<ThreadArea> live_areas() const;
  void report_instrument(Totals& totals);
  size_t read_round(uint64_t now);
  layout::RingReader::Progress read_ring(TargetReader& target, ThreadReader& thread);
  void pass_on(const TargetReader& target, const ThreadReader& thread, ByteView records);
  void tell_of_losses(ThreadReader& thread);
  size_t count_records(TargetReader& target, ThreadReader& thread);

  void divert_feed_to_flight();
  void fly();

  [[nodiscard]] bool has_records() const { return has_events_ || feed_; }
  void post_table_change(std::function<void()> change);
  void post_task(Task task);
  void complete(Done done, Result<void> outcome);
  void run_due_tasks();
  [[nodiscard]] trace::Watermark delivered_watermark() const;
  static void add_counters(const ThreadReader& thread, trace::Summary& summary);
  void add_hits_in_stubs(const TargetReader& target, trace::Summary& summary) const;
  [[nodiscard]] bool knows_all_table_changes() const;
  // These three are for between rounds.
  TableTotals tables_so_far();
  Result<Totals> totals_so_far() { return totals_with(tables_so_far()); }
  Result<void> write_snapshot(trace::Sink& sink);
  Result<Totals> totals_with(TableTotals tables);
  // Gives a snapshot its events. Schemas and symbols that go to sink_ meanwhile reach it too.
  Result<void> add_kept_events(trace::Sink& sink, std::vector<Error>& notices);

  layout::SlotGeometry geometry_;
  uint64_t events_left_;
  stacks::Symbolizer& symbolizer_;
  Instrument* instrument_;
  const ClockSample created_ = sample_clocks();
  std::unique_ptr<Preamble> sink_;
  std::function<void(trace::Summary&)> complete_summary_;
  std::optional<uint64_t> interval_ns_;

  Mailbox<Definition> definitions_;
  Mailbox<Change> changes_;
  Mailbox<process::Request> requests_;
  Mailbox<std::function<void()>> completions_;
  std::atomic<uint32_t> table_changes_waiting_ = 0;
  Descriptor wake_front_end_;
  Descriptor wake_collector_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> wants_to_stop_ = false;

  std::map<process::TargetId, TargetReader> targets_;
  std::vector<KnownSchema> schemas_;
  std::optional<KernelFeed> feed_;  // with it, all records go through it
  std::unique_ptr<flight::Recorder> flight_;
  TableTotals tables_;
  trace::Summary summary_;
  Result<void> status_;
  Bytes records_;
  uint64_t watermark_ = 0;
  uint64_t delivered_until_ = 0;
  bool has_events_ = false;  // some probe can write to the rings
  bool is_paused_ = false;
  std::deque<Task> tasks_;
  uint64_t next_interim_ns_ = UINT64_MAX;
  std::thread thread_;
};

}  // namespace weft::recording

// The thread that reads the slots and the kernel's sources, and feeds the output. It is a thread of its own
// so that blocked output keeps neither the keeper nor a target waiting for an answer.
#pragma once

#include <atomic>
#include <thread>

#include "recording/collector/slot_reader.h"
#include "recording/collector/task_queue.h"

namespace weft::recording {

struct Options;

// The public methods are for the front end's main thread.
class Collector {
 public:
  struct TableDefinition {
    trace::Aggregation aggregation;
    bool keyed = false;
  };
  using Definition = std::variant<SchemaDefinition, TableDefinition, ir::MapShape, trace::Probe>;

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
  // Before start(). It is called on the collector's thread.
  void name_ended_threads_with(ThreadNames::AskKernel ask) {
    outlet_.thread_names().fall_back_on(std::move(ask));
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
  void run();
  size_t read_round(uint64_t now);
  void pause_for(uint64_t nanoseconds);
  [[nodiscard]] uint64_t pause_after(size_t bytes_read) const;
  void observe(const trace::Item& item);
  void ask_to_stop_if_over();
  void take_changes();
  void ask_keeper(process::Request request);

  [[nodiscard]] bool has_records() const { return outlet_.has_event_schemas() || feed_; }
  [[nodiscard]] trace::Watermark delivered_watermark() const { return {delivered_until_, sample_clocks()}; }
  void post_table_change(std::function<void()> change);
  void post_task(std::function<Result<void>()> task, Done done);
  void complete(Done done, Result<void> outcome);

  // These are for between rounds.
  Result<Totals> totals_so_far();
  Result<Totals> totals_with(TableTotals tables);
  void report_instrument(Totals& totals);
  void send_interim();
  Result<void> write_snapshot(trace::Sink& sink);

  layout::SlotGeometry geometry_;
  stacks::Symbolizer& symbolizer_;
  Instrument* instrument_;
  const ClockSample created_ = sample_clocks();
  std::function<void(trace::Summary&)> complete_summary_;
  std::optional<uint64_t> interval_ns_;

  Mailbox<Change> changes_;
  Mailbox<process::Request> requests_;
  Mailbox<std::function<void()>> completions_;
  std::atomic<uint32_t> table_changes_waiting_ = 0;
  Descriptor wake_front_end_;
  Descriptor wake_collector_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> wants_to_stop_ = false;

  trace::Summary summary_;
  Outlet outlet_;
  SlotReader slots_;
  std::optional<KernelFeed> feed_;  // with it, all records go through it
  std::unique_ptr<flight::Recorder> flight_;
  TaskQueue tasks_;
  uint64_t delivered_until_ = 0;
  bool is_paused_ = false;
  bool has_sent_tables_ = false;  // which must be taken back, if the maps are empty by now
  std::thread thread_;
};

}  // namespace weft::recording

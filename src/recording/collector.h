// Reads the slots of all threads and feeds the output. It has a thread of its own, so that output that
// blocks keeps neither the keeper nor a target waiting for an answer.
#pragma once

#include <atomic>
#include <thread>

#include "base/mapping.h"
#include "process/protocol.h"
#include "recording/instrument.h"
#include "recording/kernel_feed.h"
#include "recording/mailbox.h"
#include "recording/symbolizer.h"
#include "recording/table_totals.h"

namespace weft::recording {

class Collector {
 public:
  struct SchemaDefinition {
    trace::Schema schema;
    std::vector<Symbolizer::AddressField> address_fields;
  };
  struct TableDefinition {
    trace::Aggregation aggregation;
    bool keyed = false;
  };
  using Definition = std::variant<SchemaDefinition, TableDefinition>;

  struct TargetShared {
    process::TargetId target = 0;
    std::shared_ptr<Descriptor> file;
    trace::AddressSpaceId space = 0;
  };
  struct SpaceChanged {
    process::TargetId target = 0;
    trace::AddressSpaceId space = 0;
  };
  using Change = std::variant<TargetShared, SpaceChanged, process::ThreadStarted, process::ThreadEnded,
                              process::TargetEnded>;

  Collector(const layout::SlotGeometry& geometry, size_t probe_count, std::optional<uint64_t> event_limit,
            Symbolizer& symbolizer, Instrument* instrument);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  // Before any code that uses it can run.
  void define(Definition definition) { definitions_.post(std::move(definition)); }
  void post(Change change);
  // Before start(). `earlier` is a sample from some milliseconds ago.
  void add_sources(std::vector<kernel::Source*> sources, ClockSample earlier);
  void start(trace::Sink& sink);

  // Readable when there are requests for the keeper, or when wants_to_stop() has changed.
  [[nodiscard]] int descriptor() const { return wake_front_end_.get(); }
  std::vector<process::Request> take_requests();
  // The limit is reached, or the output has failed.
  [[nodiscard]] bool wants_to_stop() const { return wants_to_stop_; }

  // Reads what is left, and gives the sink the aggregations. The sites are for the caller to add.
  Result<trace::Summary> finish();

 private:
  struct ThreadReader {
    process::ThreadStarted thread;
    Mapping slot;
    std::optional<layout::RingReader> ring;
    uint64_t complete_until = 0;  // ticks
  };
  struct TargetReader {
    std::shared_ptr<Descriptor> file;
    Mapping header;
    trace::AddressSpaceId space = 0;
    uint32_t threads_started = 0;
    std::map<uint32_t, ThreadReader> threads;
  };
  struct KnownSchema {
    uint32_t probe = 0;
    uint16_t fixed_size = UINT16_MAX;
    std::vector<Symbolizer::AddressField> address_fields;
  };

  void run();
  void check(const Result<void>& outcome);
  void deliver(const trace::Item& item);
  void take_definitions();
  void take_changes();
  void ask_keeper(process::Request request);
  Result<void> add_thread(const process::ThreadStarted& thread);
  void close_thread(TargetReader& target, ThreadReader& thread, uint64_t ticks);
  [[nodiscard]] ThreadArea area_of(const TargetReader& target, const ThreadReader& thread) const;
  [[nodiscard]] std::vector<ThreadArea> live_areas() const;
  Result<void> report_instrument(trace::Sink& sink);
  size_t read_round(uint64_t now);
  layout::RingReader::Progress read_ring(TargetReader& target, ThreadReader& thread);
  void pass_on(const TargetReader& target, const ThreadReader& thread, ByteView records);
  size_t count_records(TargetReader& target, ThreadReader& thread);

  layout::SlotGeometry geometry_;
  uint64_t events_left_;
  Symbolizer& symbolizer_;
  Instrument* instrument_;
  const ClockSample created_ = sample_clocks();
  trace::Sink* sink_ = nullptr;

  Mailbox<Definition> definitions_;
  Mailbox<Change> changes_;
  Mailbox<process::Request> requests_;
  Descriptor wake_front_end_;
  Descriptor wake_collector_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> wants_to_stop_ = false;

  std::map<process::TargetId, TargetReader> targets_;
  std::vector<KnownSchema> schemas_;
  std::optional<KernelFeed> feed_;  // with it, all records go through it
  TableTotals tables_;
  trace::Summary summary_;
  Result<void> status_;
  Bytes records_;
  uint64_t watermark_ = 0;
  std::thread thread_;
};

}  // namespace weft::recording

// The totals so far and at the end, and what live control asks of the collector.
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>

#include "layout/shared_header.h"
#include "recording/collector.h"
#include "recording/flight/recorder.h"

namespace weft::recording {
namespace {

// A thread that is stopped in the middle of a record holds the watermark back.
constexpr uint64_t kLongestTaskWaitNs = 500'000'000;
// The target can write to the count that says whether its tables are being emptied.
constexpr int kMostReadsOfTables = 100;

}  // namespace

// A place in the slots changes its meaning between the ends of two threads, so these go with the changes.
void Collector::post_table_change(std::function<void()> change) {
  table_changes_waiting_++;
  post(Job{[this, change = std::move(change)] {
    change();
    table_changes_waiting_--;
  }});
}

void Collector::release_table(uint32_t schema) {
  post_table_change([this, schema] { tables_.release(schema); });
}

void Collector::keep_tables(std::function<std::vector<trace::Aggregate>(kernel::SourceOutput&)> take) {
  post(Job{[this, take = std::move(take)] {
    for (trace::Aggregate& aggregate : take(feed_->output())) tables_.add(std::move(aggregate));
  }});
}

void Collector::add_source(kernel::Source* source, ClockSample earlier) {
  post(Job{[this, source, earlier] {
    take_definitions();
    if (feed_) return feed_->add_source(source);
    add_sources({source}, earlier);
    feed_->set_paused(is_paused_);
  }});
}

void Collector::set_paused(bool paused, Done done) {
  post(Job{[this, paused, done = std::move(done)] {
    if (std::exchange(is_paused_, paused) == paused) return complete(done, {});
    if (feed_) feed_->set_paused(paused);
    if (instrument_ != nullptr) instrument_->set_paused(paused, live_areas());
    complete(done, {});
  }});
}

void Collector::reset(Done done) {
  post(Job{[this] {
    tables_.reset();
    if (flight_) flight_->note_reset();
    if (feed_) feed_->reset();
    if (instrument_ != nullptr) instrument_->reset(live_areas());
  }});
  const auto tell_output = [this] {
    deliver(trace::Reset{delivered_watermark()});
    return status_;
  };
  post_task({tell_output, std::move(done)});
}

void Collector::snapshot(std::shared_ptr<trace::Sink> sink, Done done) {
  post_task({[this, sink = std::move(sink)] { return write_snapshot(*sink); }, std::move(done)});
}

void Collector::read_totals(std::shared_ptr<Totals> totals, Done done) {
  const auto read = [this, totals = std::move(totals)]() -> Result<void> {
    *totals = WEFT_TRY(totals_so_far());
    return {};
  };
  post_task({read, std::move(done)});
}

void Collector::post_task(Task task) {
  post(Job{[this, task = std::move(task)] { tasks_.push_back(task); }});
}

void Collector::complete(Done done, Result<void> outcome) {
  if (!done) return;
  completions_.post([done = std::move(done), outcome = std::move(outcome)] { done(outcome); });
  eventfd_write(wake_front_end_.get(), 1);
}

void Collector::run_completions() {
  for (const std::function<void()>& completion : completions_.take_all()) completion();
}

void Collector::run_due_tasks() {
  if (interval_ns_ && monotonic_ns() >= next_interim_ns_) {
    const auto send_interim = [this, due = std::exchange(next_interim_ns_, UINT64_MAX)]() -> Result<void> {
      Result<Totals> totals = totals_so_far();
      if (totals) {
        if (!totals->tables.empty()) deliver(trace::Tables{totals->tables, true});
        deliver(
            trace::Interim{delivered_watermark(), std::move(totals->aggregates), std::move(totals->summary)});
      } else {
        check(totals.error());
      }
      // Those that a slow output has made it miss are left out.
      next_interim_ns_ = due + ((monotonic_ns() - due) / *interval_ns_ + 1) * *interval_ns_;
      return {};
    };
    tasks_.push_back({send_interim});
  }
  for (size_t left = tasks_.size(); left > 0; left--) {
    const ClockSample asked = tasks_.front().asked;
    const bool is_early = !flight_ && has_records() && delivered_until_ < asked.ticks;
    if (is_early && monotonic_ns() - asked.nanoseconds < kLongestTaskWaitNs) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    complete(std::move(task.done), task.run());
  }
}

trace::Watermark Collector::delivered_watermark() const { return {delivered_until_, sample_clocks()}; }

void Collector::add_counters(const ThreadReader& thread, trace::Summary& summary) {
  const bool has_untallied =
      layout::load_shared<uint64_t>(thread.slot.head(), offsetof(layout::SlotHead, untallied)) != 0;
  for (trace::ProbeTotals& totals : summary.probes) {
    if (has_untallied && totals.doubts.empty()) totals.doubts.push_back(error("probe.no_memory_for_totals"));
    const layout::ProbeCounters counters = layout::read_probe_counters(thread.slot, totals.probe);
    totals.lost_ring_full += counters.lost_ring_full;
    totals.faults += counters.faults;
    totals.unwound += counters.unwound;
    totals.suspended_loads += counters.suspended_loads;
    if (counters.strays != 0 && totals.doubts.empty()) totals.doubts.push_back(error("probe.calls_strayed"));
    totals.overwritten += counters.recorded;  // until the flight recorder takes off those that it wrote
  }
}

void Collector::add_hits_in_stubs(const TargetReader& target, trace::Summary& summary) const {
  if (geometry_.stub_room == 0) return;
  auto& hits = target.header.as<layout::SharedHeader>().hits_in_stubs;
  for (trace::ProbeTotals& totals : summary.probes)
    totals.lost_no_slot += std::atomic_ref(hits.at(totals.probe));
}

bool Collector::knows_all_table_changes() const {
  return table_changes_waiting_ == 0 && std::ranges::all_of(targets_, [](const auto& entry) {
           const TargetReader& target = entry.second;
           return std::atomic_ref(target.header.as<layout::SharedHeader>().tables_taken) ==
                  target.tables_taken;
         });
}

// Rows that the keeper has taken from the threads are in neither place until its report is here.
TableTotals Collector::tables_so_far() {
  for (int reads = 1;; reads++) {
    TableTotals tables = tables_;
    for (const auto& [id, target] : targets_) {
      for (const auto& [slot, thread] : target.threads)
        tables.add_thread(thread.slot, target.space_of_tables());
    }
    if (knows_all_table_changes() || reads == kMostReadsOfTables) return tables;
    std::this_thread::sleep_for(std::chrono::milliseconds(reads / 10));
    take_changes();
  }
}

Result<Collector::Totals> Collector::totals_with(TableTotals tables) {
  take_definitions();
  Totals totals{tables.take(), summary_};
  totals.summary.end = sample_clocks();
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads) add_counters(thread, totals.summary);
    add_hits_in_stubs(target, totals.summary);
  }
  for (const trace::Aggregate& aggregate : totals.aggregates) {
    const trace::Aggregation& aggregation = aggregate.aggregation;
    if (aggregation.probe != 0)
      totals.summary.probes.at(aggregation.probe - 1).lost_table_full += aggregate.dropped;
    if (aggregation.schema >= schemas_.size()) continue;
    const KnownSchema& keys = schemas_[aggregation.schema];
    for (const trace::AggregateRow& row : aggregate.rows) {
      if (status_) check(symbolizer_.name_addresses(row.space, row.key, keys.address_fields, *sink_));
    }
  }
  const auto probe_of = [&](uint32_t schema) {
    return schema < schemas_.size() ? schemas_[schema].probe : 0;
  };
  if (status_) report_instrument(totals);
  Result<std::vector<trace::Aggregate>> of_sources =
      feed_ ? feed_->add_totals(totals.summary, totals.tables, probe_of) : std::vector<trace::Aggregate>();
  if (!of_sources) return of_sources.error();
  std::ranges::move(*of_sources, std::back_inserter(totals.aggregates));
  if (flight_) flight_->complete(totals.summary);
  if (complete_summary_) complete_summary_(totals.summary);
  return totals;
}

Result<void> Collector::write_snapshot(trace::Sink& sink) {
  const auto add_contents = [&]() -> Result<void> {
    std::vector<Error> notices;
    WEFT_TRY(add_kept_events(sink, notices));
    Totals totals = WEFT_TRY(totals_so_far());
    WEFT_TRY(sink.accept(trace::Watermark{totals.summary.end.ticks, totals.summary.end}));
    for (trace::Aggregate& aggregate : totals.aggregates) WEFT_TRY(sink.accept(std::move(aggregate)));
    if (!totals.tables.empty()) WEFT_TRY(sink.accept(trace::Tables{totals.tables}));
    std::ranges::move(notices, std::back_inserter(totals.summary.notices));
    return sink.accept(std::move(totals.summary));
  };
  take_definitions();
  sink_->start_copying(sink);
  const Result<void> added = add_contents();
  WEFT_TRY(sink_->stop_copying());
  WEFT_TRY(added);
  return sink.finish();
}

Result<void> Collector::add_kept_events(trace::Sink& sink, std::vector<Error>& notices) {
  if (flight_) return flight_->snapshot_on_request(sink);
  if (has_records()) notices.push_back(error("control.snapshot_without_events"));
  return {};
}

Result<trace::Summary> Collector::finish() {
  finishing_ = true;
  eventfd_write(wake_collector_.get(), 1);
  thread_.join();
  take_definitions();
  const ClockSample end = sample_clocks();
  deliver(trace::Watermark{end.ticks, end});
  Totals totals = WEFT_TRY(totals_with(std::move(tables_)));
  for (trace::Aggregate& aggregate : totals.aggregates) deliver(std::move(aggregate));
  if (!totals.tables.empty()) deliver(trace::Tables{totals.tables});
  WEFT_TRY(status_);
  totals.summary.end = end;
  return std::move(totals.summary);
}

}  // namespace weft::recording

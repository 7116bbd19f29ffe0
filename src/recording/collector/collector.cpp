#include "recording/collector/collector.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/overloaded.h"
#include "base/timespec.h"
#include "recording/collector/map_tables.h"
#include "recording/flight/recorder.h"
#include "trace/records.h"

namespace weft::recording {
namespace {

// Each look at a ring takes a cache line from its writer, so even a busy one is left alone for a while.
constexpr uint64_t kBusyPauseNs = 100'000;
constexpr uint64_t kIdlePauseNs = 1'000'000;
constexpr uint64_t kLongestPauseNs = 3'600'000'000'000;
// A store can become visible a little after a later time stamp is taken, and cores differ slightly.
constexpr uint64_t kTickMargin = 50'000;
// The target can write to the count that says whether its tables are being emptied.
constexpr int kMostReadsOfTables = 100;

void divert_to_flight(KernelFeed& feed, flight::Recorder& recorder) {
  feed.divert([&recorder](const KernelFeed::Origin& origin, ByteView record, uint64_t ticks) {
    recorder.add_kernel({origin.thread.pid, origin.thread.tid, origin.stamp, origin.space.value_or(0),
                         static_cast<uint16_t>(origin.source), origin.space.has_value()},
                        record, ticks);
  });
}

}  // namespace

Collector::Collector(const layout::SlotGeometry& geometry, size_t probe_count,
                     std::optional<uint64_t> event_limit, stacks::Symbolizer& symbolizer,
                     Instrument* instrument)
    : geometry_(geometry),
      symbolizer_(symbolizer),
      instrument_(instrument),
      wake_front_end_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      wake_collector_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      outlet_(symbolizer, [this](const trace::Item& item) { observe(item); }),
      slots_(geometry, event_limit, outlet_, instrument, summary_) {
  for (uint32_t probe = 1; probe <= probe_count; probe++) summary_.probes.push_back({probe});
}

Collector::~Collector() {
  if (thread_.joinable()) std::ignore = finish();
}

void Collector::define(Definition definition) {
  std::visit(Overloaded{[&](TableDefinition& table) {
                          post_table_change(
                              [this, table] { slots_.tables().define(table.aggregation, table.keyed); });
                        },
                        [&](ir::MapShape& shape) { post(Job{[this, shape] { slots_.define(shape); }}); },
                        [&](auto& other) { outlet_.define(std::move(other)); }},
             definition);
  eventfd_write(wake_collector_.get(), 1);
}

void Collector::post(Change change) {
  changes_.post(std::move(change));
  eventfd_write(wake_collector_.get(), 1);
}

void Collector::add_sources(std::vector<kernel::Source*> sources, ClockSample earlier) {
  if (sources.empty()) return;
  feed_.emplace(std::move(sources), slots_.events_left(), std::pair(earlier, sample_clocks()),
                [this](const trace::Item& item) {
                  // Its probe may just have been added.
                  if (std::holds_alternative<trace::Schema>(item)) outlet_.take_definitions();
                  outlet_.deliver(item);
                });
  for (uint32_t id = 0; id < outlet_.schemas().size(); id++) {
    if (outlet_.schemas()[id].follows_event) feed_->note_uncounted_schema(id);
  }
  slots_.send_through(*feed_);
  if (flight_) divert_to_flight(*feed_, *flight_);
}

void Collector::record_in_flight(const Options& options) {
  const auto poll_sources = [this] {
    const Result<uint64_t> complete_until = feed_ ? feed_->advance(UINT64_MAX) : UINT64_MAX;
    outlet_.check(complete_until ? Result<void>() : complete_until.error());
    return complete_until ? *complete_until : UINT64_MAX;
  };
  const auto admit = [this](trace::AddressSpaceId space, ByteView record) {
    const uint32_t id = trace::frame_of(record).schema;
    if (id >= outlet_.schemas().size() || record.size() < outlet_.schemas()[id].fixed_size) return false;
    outlet_.name_addresses(space, record, outlet_.schemas()[id]);
    return true;
  };
  const auto count_event = [this](uint32_t schema, bool is_from_kernel) {
    if (is_from_kernel) return feed_->count_event(schema);
    const Outlet::KnownSchema& known = outlet_.schemas()[schema];
    if (known.probe != 0 && !known.follows_event) summary_.probes[known.probe - 1].events++;
  };
  const auto notify = [this, &options](const Error& notice) {
    if (outlet_.status()) options.notify(notice);
  };
  flight_ = std::make_unique<flight::Recorder>(
      options, geometry_, symbolizer_,
      flight::Host{[this](const trace::Item& item) { outlet_.deliver(item); }, poll_sources,
                   [this] { outlet_.take_definitions(); }, admit, count_event, notify,
                   [this] { return slots_.awaits_thread(); }});
  slots_.leave_rings_to(*flight_);
}

Result<void> Collector::start(trace::Sink& sink, std::span<const trace::Item> opening) {
  WEFT_TRY(outlet_.open(sink, opening));
  if (interval_ns_) tasks_.repeat(*interval_ns_, [this] { send_interim(); });
  thread_ = std::thread([this] { run(); });
  return {};
}

std::vector<process::Request> Collector::take_requests() {
  eventfd_t count = 0;
  eventfd_read(wake_front_end_.get(), &count);
  return requests_.take_all();
}

void Collector::ask_keeper(process::Request request) {
  requests_.post(std::move(request));
  eventfd_write(wake_front_end_.get(), 1);
}

void Collector::observe(const trace::Item& item) {
  if (const auto* probe = std::get_if<trace::Probe>(&item)) summary_.probes.push_back({probe->id});
  if (const auto* schema = std::get_if<trace::Schema>(&item)) {
    if (flight_) flight_->note_schema(*schema);
    if (feed_ && schema->follows_event) feed_->note_uncounted_schema(schema->id);
  }
}

// After a failure the rings are still emptied, so that no thread waits for room.
void Collector::ask_to_stop_if_over() {
  const bool is_over =
      feed_ ? feed_->has_reached_limit() || feed_->wants_to_stop() : slots_.events_left() == 0U;
  if ((!outlet_.status() || is_over) && !wants_to_stop_.exchange(true))
    eventfd_write(wake_front_end_.get(), 1);
}

void Collector::run() {
  outlet_.take_definitions();  // before any event, so that text has its columns from the start
  while (true) {
    const bool is_last_round = finishing_;
    // Before the changes are taken: a process that is announced later starts later than this.
    const uint64_t now = read_ticks() - kTickMargin;
    take_changes();
    if (is_last_round) break;
    outlet_.take_definitions();
    // In flight no watermark goes out between snapshots, since the next one will have older events.
    const uint64_t pause_ns = flight_ ? flight_->poll() : 0;
    const size_t bytes_read = !flight_ && has_records() ? read_round(now) : 0;
    if (!flight_ || !slots_.awaits_thread())
      tasks_.run_due(flight_ || !has_records() ? UINT64_MAX : delivered_until_);
    ask_to_stop_if_over();
    if (feed_ && feed_->has_more_to_read()) continue;
    if (bytes_read >= std::min<size_t>(SlotReader::kBatchSize, geometry_.ring_size / 4) && bytes_read != 0)
      continue;
    pause_for(flight_ ? pause_ns : pause_after(bytes_read));
  }
  slots_.end_all();  // some are left only if the keeper has died
  if (feed_) outlet_.check(feed_->drain());
  if (flight_) flight_->finish();
}

size_t Collector::read_round(uint64_t now) {
  const SlotReader::Round round = slots_.read_round(now);
  const Result<uint64_t> delivered_until = feed_ ? feed_->advance(round.watermark) : round.watermark;
  if (delivered_until) {
    delivered_until_ = std::max(delivered_until_, *delivered_until);
    outlet_.deliver(delivered_watermark());
  } else {
    outlet_.check(delivered_until.error());
  }
  return round.bytes_read;
}

uint64_t Collector::pause_after(size_t bytes_read) const {
  if (has_records() || !tasks_.is_empty()) return bytes_read != 0 ? kBusyPauseNs : kIdlePauseNs;
  const uint64_t now = monotonic_ns();
  return std::clamp(tasks_.next_repeat_ns(), now, now + kLongestPauseNs) - now;
}

void Collector::pause_for(uint64_t nanoseconds) {
  const timespec pause = to_timespec(nanoseconds);
  pollfd wake{wake_collector_.get(), POLLIN, 0};
  eventfd_t count = 0;
  if (ppoll(&wake, 1, &pause, nullptr) > 0) eventfd_read(wake.fd, &count);
}

void Collector::take_changes() {
  for (const Change& change : changes_.take_all()) {
    std::visit(Overloaded{[&](const process::ThreadEnded& it) {
                            if (slots_.take(it)) ask_keeper(process::ReleaseSlot{it.target, it.slot});
                          },
                          [&](const process::TargetEnded& it) {
                            slots_.take(it);
                            ask_keeper(process::Forget{it.target});
                          },
                          [&](const process::Died& it) { flight_->add_death(it); },
                          [](const Job& it) { it.run(); }, [&](const auto& it) { slots_.take(it); }},
               change);
  }
}

// A place in the slots changes its meaning between the ends of two threads, so these go with the changes.
void Collector::post_table_change(std::function<void()> change) {
  table_changes_waiting_++;
  post(Job{[this, change = std::move(change)] {
    change();
    table_changes_waiting_--;
  }});
}

void Collector::release_table(uint32_t schema) {
  post_table_change([this, schema] { slots_.tables().release(schema); });
}

void Collector::keep_tables(std::function<std::vector<trace::Aggregate>(kernel::SourceOutput&)> take) {
  post(Job{[this, take = std::move(take)] {
    for (trace::Aggregate& aggregate : take(feed_->output())) slots_.tables().add(std::move(aggregate));
  }});
}

void Collector::add_source(kernel::Source* source, ClockSample earlier) {
  post(Job{[this, source, earlier] {
    outlet_.take_definitions();
    if (feed_) return feed_->add_source(source);
    add_sources({source}, earlier);
    feed_->set_paused(is_paused_);
  }});
}

void Collector::set_paused(bool paused, Done done) {
  post(Job{[this, paused, done = std::move(done)] {
    if (std::exchange(is_paused_, paused) == paused) return complete(done, {});
    if (feed_) feed_->set_paused(paused);
    if (instrument_ != nullptr) instrument_->set_paused(paused, slots_.live_areas());
    complete(done, {});
  }});
}

void Collector::reset(Done done) {
  post(Job{[this] {
    slots_.tables().reset();
    if (flight_) flight_->note_reset();
    if (feed_) feed_->reset();
    if (instrument_ != nullptr) instrument_->reset(slots_.live_areas());
  }});
  const auto tell_output = [this] {
    outlet_.deliver(trace::Reset{delivered_watermark()});
    return outlet_.status();
  };
  post_task(tell_output, std::move(done));
}

void Collector::clear_history(Done done) {
  const auto clear = [this] {
    flight_->clear();
    return outlet_.status();
  };
  post_task(clear, std::move(done));
}

void Collector::snapshot(std::shared_ptr<trace::Sink> sink, Done done) {
  const auto write = [this, sink = std::move(sink)] {
    return outlet_.write_copy(*sink, [this](trace::Sink& copy) { return write_snapshot(copy); });
  };
  post_task(write, std::move(done));
}

void Collector::read_totals(std::shared_ptr<Totals> totals, Done done) {
  const auto read = [this, totals = std::move(totals)]() -> Result<void> {
    *totals = WEFT_TRY(totals_so_far());
    return {};
  };
  post_task(read, std::move(done));
}

void Collector::post_task(std::function<Result<void>()> task, Done done) {
  const auto run = [this, task = std::move(task), done = std::move(done)] { complete(done, task()); };
  post(Job{[this, run, asked = sample_clocks()] { tasks_.add(run, asked); }});
}

void Collector::complete(Done done, Result<void> outcome) {
  if (!done) return;
  completions_.post([done = std::move(done), outcome = std::move(outcome)] { done(outcome); });
  eventfd_write(wake_front_end_.get(), 1);
}

void Collector::run_completions() {
  for (const std::function<void()>& completion : completions_.take_all()) completion();
}

Result<Collector::Totals> Collector::totals_so_far() {
  for (int reads = 1;; reads++) {
    TableTotals tables = slots_.tables_with_live_threads();
    if ((table_changes_waiting_ == 0 && slots_.has_all_taken_tables()) || reads == kMostReadsOfTables)
      return totals_with(std::move(tables));
    std::this_thread::sleep_for(std::chrono::milliseconds(reads / 10));
    take_changes();
  }
}

Result<Collector::Totals> Collector::totals_with(TableTotals tables) {
  outlet_.take_definitions();
  Totals totals{tables.take(), summary_};
  totals.summary.end = sample_clocks();
  slots_.add_live_counters(totals.summary);
  for (const trace::Aggregate& aggregate : totals.aggregates) {
    const trace::Aggregation& aggregation = aggregate.aggregation;
    if (aggregation.probe != 0)
      totals.summary.probes.at(aggregation.probe - 1).lost_table_full += aggregate.dropped;
    if (aggregation.schema >= outlet_.schemas().size()) continue;
    for (const trace::AggregateRow& row : aggregate.rows)
      outlet_.name_addresses(row.space, row.key, outlet_.schemas()[aggregation.schema]);
  }
  const auto probe_of = [&](uint32_t schema) {
    return schema < outlet_.schemas().size() ? outlet_.schemas()[schema].probe : 0;
  };
  if (outlet_.status()) report_instrument(totals);
  std::vector<ir::MapContents> maps;
  for (auto& [id, map] : slots_.maps_with_live_processes()) maps.push_back(std::move(map));
  Result<std::vector<trace::Aggregate>> of_sources =
      feed_ ? feed_->add_totals(totals.summary, totals.tables, maps, probe_of)
            : std::vector<trace::Aggregate>();
  if (!of_sources) return of_sources.error();
  std::ranges::move(*of_sources, std::back_inserter(totals.aggregates));
  add_map_tables(std::move(maps), totals.aggregates, totals.tables);
  if (flight_) flight_->complete(totals.summary);
  if (complete_summary_) complete_summary_(totals.summary);
  return totals;
}

void Collector::report_instrument(Totals& totals) {
  if (instrument_ == nullptr) return;
  const ClockSample now = sample_clocks();
  const double ticks_per_ns = static_cast<double>(now.ticks - created_.ticks) /
                              static_cast<double>(now.nanoseconds - created_.nanoseconds);
  const auto image_at = [&](trace::AddressSpaceId space, RuntimeAddress address) {
    return symbolizer_.space(space).image_at(address);
  };
  instrument_->report(
      slots_.live_areas(),
      {totals.tables, ticks_per_ns, [&] { return symbolizer_.lock_modules(); }, image_at, totals.summary});
}

void Collector::send_interim() {
  Result<Totals> totals = totals_so_far();
  if (!totals) return outlet_.check(totals.error());
  if (std::exchange(has_sent_tables_, !totals->tables.empty()) || has_sent_tables_)
    outlet_.deliver(trace::Tables{totals->tables, true});
  outlet_.deliver(
      trace::Interim{delivered_watermark(), std::move(totals->aggregates), std::move(totals->summary)});
}

Result<void> Collector::write_snapshot(trace::Sink& sink) {
  if (flight_) WEFT_TRY(flight_->snapshot_on_request(sink));
  Totals totals = WEFT_TRY(totals_so_far());
  WEFT_TRY(sink.accept(trace::Watermark{totals.summary.end.ticks, totals.summary.end}));
  for (trace::Aggregate& aggregate : totals.aggregates) WEFT_TRY(sink.accept(std::move(aggregate)));
  if (!totals.tables.empty()) WEFT_TRY(sink.accept(trace::Tables{totals.tables}));
  if (!flight_ && has_records()) totals.summary.notices.push_back(error("control.snapshot_without_events"));
  return sink.accept(std::move(totals.summary));
}

Result<trace::Summary> Collector::finish() {
  finishing_ = true;
  eventfd_write(wake_collector_.get(), 1);
  thread_.join();
  outlet_.take_definitions();
  outlet_.update_thread_names();
  const ClockSample end = sample_clocks();
  outlet_.deliver(trace::Watermark{end.ticks, end});
  Totals totals = WEFT_TRY(totals_with(std::move(slots_.tables())));
  for (trace::Aggregate& aggregate : totals.aggregates) outlet_.deliver(std::move(aggregate));
  if (!totals.tables.empty() || has_sent_tables_) outlet_.deliver(trace::Tables{totals.tables});
  WEFT_TRY(outlet_.status());
  totals.summary.end = end;
  return std::move(totals.summary);
}

}  // namespace weft::recording

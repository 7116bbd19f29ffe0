#include "recording/collector.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/overloaded.h"
#include "base/timespec.h"
#include "layout/shared_header.h"
#include "layout/slot_layout.h"
#include "recording/flight/recorder.h"
#include "trace/records.h"

namespace weft::recording {
namespace {

constexpr size_t kBatchSize = 256 << 10;
constexpr size_t kMostRingNotices = 1000;
// Each look at a ring takes a cache line from its writer, so even a busy one is left alone for a while.
constexpr uint64_t kBusyPauseNs = 100'000;
constexpr uint64_t kIdlePauseNs = 1'000'000;
constexpr uint64_t kLongestPauseNs = 3'600'000'000'000;
// A store can become visible a little after a later time stamp is taken, and cores differ slightly.
constexpr uint64_t kTickMargin = 50'000;
// Some milliseconds, which is far more than the clocks of two cores differ by.
constexpr uint64_t kMostTicksAhead = 1 << 24;
// Some seconds. A thread that is stopped in the middle of a record must not hold all output back for ever.
constexpr uint64_t kLongestLagTicks = uint64_t{1} << 34;

}  // namespace

Collector::Collector(const layout::SlotGeometry& geometry, size_t probe_count,
                     std::optional<uint64_t> event_limit, stacks::Symbolizer& symbolizer,
                     Instrument* instrument)
    : geometry_(geometry),
      events_left_(event_limit.value_or(UINT64_MAX)),
      symbolizer_(symbolizer),
      instrument_(instrument),
      wake_front_end_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      wake_collector_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  for (uint32_t probe = 1; probe <= probe_count; probe++) summary_.probes.push_back({probe});
}

Collector::~Collector() {
  if (thread_.joinable()) std::ignore = finish();
}

void Collector::define(Definition definition) {
  if (const auto* table = std::get_if<TableDefinition>(&definition))
    return post_table_change([this, it = *table] { tables_.define(it.aggregation, it.keyed); });
  definitions_.post(std::move(definition));
  eventfd_write(wake_collector_.get(), 1);
}

void Collector::post(Change change) {
  changes_.post(std::move(change));
  eventfd_write(wake_collector_.get(), 1);
}

void Collector::add_sources(std::vector<kernel::Source*> sources, ClockSample earlier) {
  if (sources.empty()) return;
  const uint64_t limit = std::exchange(events_left_, UINT64_MAX);
  feed_.emplace(std::move(sources), limit != UINT64_MAX ? std::optional(limit) : std::nullopt,
                std::pair(earlier, sample_clocks()), [this](const trace::Item& item) {
                  // Its probe may just have been added.
                  if (std::holds_alternative<trace::Schema>(item)) take_definitions();
                  deliver(item);
                });
  for (uint32_t id = 0; id < schemas_.size(); id++) {
    if (schemas_[id].follows_event) feed_->note_uncounted_schema(id);
  }
  if (flight_) divert_feed_to_flight();
}

Result<void> Collector::start(trace::Sink& sink, std::span<const trace::Item> opening) {
  sink_ = std::make_unique<Preamble>(sink);
  for (const trace::Item& item : opening) WEFT_TRY(sink_->accept(item));
  if (interval_ns_) next_interim_ns_ = monotonic_ns() + *interval_ns_;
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

// After a failure the rings are still emptied, so that no thread waits for room.
void Collector::check(const Result<void>& outcome) {
  if (!outcome && status_) status_ = outcome;
  const bool is_over = feed_ ? feed_->has_reached_limit() || feed_->wants_to_stop() : events_left_ == 0;
  if ((!status_ || is_over) && !wants_to_stop_.exchange(true)) eventfd_write(wake_front_end_.get(), 1);
}

void Collector::deliver(const trace::Item& item) {
  if (const auto* schema = std::get_if<trace::Schema>(&item)) {
    if (flight_) flight_->note_schema(*schema);
    if (feed_ && schema->follows_event) feed_->note_uncounted_schema(schema->id);
  }
  if (status_) check(sink_->accept(item));
}

void Collector::run() {
  take_definitions();  // before any event, so that text has its columns from the start
  while (true) {
    const bool is_last_round = finishing_;
    // Before the changes are taken: a process that is announced later starts later than this.
    const uint64_t now = read_ticks() - kTickMargin;
    take_changes();
    if (is_last_round) break;
    take_definitions();
    if (flight_) {
      fly();
      continue;
    }
    const size_t bytes_read = has_records() ? read_round(now) : 0;
    run_due_tasks();
    if (feed_ && feed_->has_more_to_read()) continue;
    if (bytes_read >= std::min<size_t>(kBatchSize, geometry_.ring_size / 4) && bytes_read != 0) continue;
    pause_after(bytes_read);
  }
  // These are left only if the keeper has died.
  for (auto& [id, target] : targets_) {
    if (flight_) flight_->end_target(id);
    for (auto& [slot, thread] : target.threads) close_thread(target, thread, read_ticks());
    add_hits_in_stubs(target, summary_);
  }
  targets_.clear();
  if (feed_) check(feed_->drain());
  if (flight_) flight_->finish();
}

void Collector::pause_after(size_t bytes_read) {
  const uint64_t now = monotonic_ns();
  uint64_t length = std::clamp(next_interim_ns_, now, now + kLongestPauseNs) - now;
  if (has_records() || !tasks_.empty()) length = bytes_read != 0 ? kBusyPauseNs : kIdlePauseNs;
  const timespec pause = to_timespec(length);
  pollfd wake{wake_collector_.get(), POLLIN, 0};
  eventfd_t count = 0;
  if (ppoll(&wake, 1, &pause, nullptr) > 0) eventfd_read(wake.fd, &count);
}

void Collector::take_definitions() {
  for (Definition& definition : definitions_.take_all()) {
    std::visit(Overloaded{[&](SchemaDefinition& it) {
                            if (it.schema.id >= schemas_.size()) schemas_.resize(it.schema.id + 1);
                            schemas_[it.schema.id] = {it.schema.probe, it.schema.fixed_size,
                                                      std::move(it.address_fields), it.schema.follows_event};
                            has_events_ |= !it.is_of_keys;
                            deliver(std::move(it.schema));
                          },
                          [&](trace::Probe& it) {
                            summary_.probes.push_back({it.id});
                            deliver(std::move(it));
                          },
                          [](const TableDefinition&) {}},
               definition);
  }
}

void Collector::take_changes() {
  const auto add_target = [&](const TargetShared& it) -> Result<void> {
    targets_[it.target] = {it.file, WEFT_TRY(Mapping::shared(it.file->get(), 0, layout::kSharedHeaderSize)),
                           WEFT_TRY(layout::map_pool(it.file->get(), geometry_)), it.spaces};
    if (flight_)
      flight_->add_target(it.target, targets_[it.target].header.as<layout::SharedHeader>(), it.spaces);
    return {};
  };
  const auto end_thread = [&](TargetReader& target, const process::ThreadEnded& it) {
    if (flight_) flight_->end_thread(it.target, it.slot);
    if (auto thread = target.threads.extract(it.slot)) close_thread(target, thread.mapped(), it.ticks);
    ask_keeper(process::ReleaseSlot{it.target, it.slot});
  };
  const auto add_tables = [&](TargetReader& target, const process::TablesTaken& taken) {
    for (const auto& thread : taken.threads) tables_.add_thread(thread, target.space_of_tables());
    target.tables_taken++;
  };
  const auto end_target = [&](process::TargetId id, uint64_t ticks) {
    if (auto target = targets_.extract(id)) {
      if (flight_) flight_->end_target(id);
      for (auto& [slot, thread] : target.mapped().threads) close_thread(target.mapped(), thread, ticks);
      add_hits_in_stubs(target.mapped(), summary_);
    }
    ask_keeper(process::Forget{id});
  };

  for (const Change& change : changes_.take_all()) {
    const auto found = targets_.find(std::visit([](const auto& it) { return it.target; }, change));
    const bool is_known = found != targets_.end();
    std::visit(
        Overloaded{[&](const TargetShared& it) { check(add_target(it)); },
                   [&](const process::ThreadStarted& it) {
                     if (is_known) check(add_thread(it));
                   },
                   [&](const process::ThreadEnded& it) {
                     if (is_known) end_thread(found->second, it);
                   },
                   [&](const ChildInherited&) {
                     if (is_known) found->second.threads_started++;
                   },
                   [&](const process::TablesTaken& it) {
                     if (is_known) add_tables(found->second, it);
                   },
                   [&](const process::Died& it) { flight_->add_death(it); }, [](const Job& it) { it.run(); },
                   [&](const process::TargetEnded& it) { end_target(it.target, it.ticks); }},
        change);
  }
}

Result<void> Collector::add_thread(const process::ThreadStarted& thread) {
  TargetReader& target = targets_.at(thread.target);
  target.threads_started++;
  if (thread.muted) return {};
  if (!target.threads.contains(thread.slot)) {
    Mapping head = WEFT_TRY(layout::map_slot(target.file->get(), geometry_, thread.slot));
    const layout::Slot slot(head.bytes(), layout::Pool(target.pool.bytes()), geometry_, thread.slot);
    target.threads[thread.slot] = {thread, std::move(head), slot};
  }
  ThreadReader& reader = target.threads.at(thread.slot);
  reader.thread = thread;
  reader.complete_until = watermark_;
  if (flight_) {
    flight_->add_thread(thread, reader.slot);
  } else if (geometry_.ring_size != 0 && !thread.stands_in) {
    reader.ring.emplace(reader.slot, geometry_, thread.address);
  }
  return {};
}

void Collector::close_thread(TargetReader& target, ThreadReader& thread, uint64_t ticks) {
  if (thread.thread.stands_in && !flight_) thread.ring.emplace(thread.slot, geometry_, thread.thread.address);
  // The bound is for a target that goes on writing to the slot.
  for (uint64_t batches = (2 * geometry_.ring_size + layout::kRingReserve) / kBatchSize + 2; batches > 0;
       batches--) {
    if (!read_ring(target, thread).more_to_read) break;
  }
  take_definitions();
  tables_.add_thread(thread.slot, target.space_of_tables());
  add_counters(thread, summary_);
  if (instrument_ != nullptr) instrument_->end_thread(area_of(target, thread), ticks);
}

ThreadArea Collector::area_of(const TargetReader& target, const ThreadReader& thread) const {
  return ThreadArea::of(thread.slot, geometry_, thread.thread.pid, thread.thread.tid,
                        target.spaces->latest());
}

std::vector<ThreadArea> Collector::live_areas() const {
  std::vector<ThreadArea> areas;
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads) areas.push_back(area_of(target, thread));
  }
  return areas;
}

void Collector::report_instrument(Totals& totals) {
  if (instrument_ == nullptr) return;
  const ClockSample now = sample_clocks();
  const double ticks_per_ns = static_cast<double>(now.ticks - created_.ticks) /
                              static_cast<double>(now.nanoseconds - created_.nanoseconds);
  const auto image_at = [&](trace::AddressSpaceId space, RuntimeAddress address) {
    return symbolizer_.space(space).image_at(address);
  };
  instrument_->report(live_areas(), {totals.tables, ticks_per_ns, [&] { return symbolizer_.lock_modules(); },
                                     image_at, totals.summary});
}

size_t Collector::read_round(uint64_t now) {
  uint64_t complete_until = now;
  size_t bytes_read = 0;
  for (auto& [id, target] : targets_) {
    // The keeper counts a thread before it runs, and news of it may still be on the way.
    const uint32_t started = std::atomic_ref(target.header.as<layout::SharedHeader>().threads_started).load();
    if (started != target.threads_started) complete_until = std::min(complete_until, watermark_);
    for (auto& [slot, thread] : target.threads) {
      if (read_ring(target, thread).caught_up) thread.complete_until = now;
      complete_until = std::min(complete_until, thread.complete_until);
      bytes_read += records_.size();
    }
  }
  watermark_ =
      std::max({watermark_, complete_until, bytes_read == 0 ? now - std::min(now, kLongestLagTicks) : 0});
  const Result<uint64_t> delivered_until = feed_ ? feed_->advance(watermark_) : watermark_;
  if (delivered_until) {
    delivered_until_ = std::max(delivered_until_, *delivered_until);
    deliver(trace::Watermark{delivered_until_, sample_clocks()});
  } else {
    check(delivered_until.error());
  }
  return bytes_read;
}

layout::RingReader::Progress Collector::read_ring(TargetReader& target, ThreadReader& thread) {
  records_.clear();
  if (!thread.ring) return {.caught_up = !thread.thread.stands_in};
  layout::RingReader::Progress progress = thread.ring->read(records_, kBatchSize);
  if (!records_.empty()) {
    take_definitions();
    const size_t whole = count_records(target, thread);
    progress.corrupt |= whole != records_.size() && events_left_ != 0;
    if (whole != 0) pass_on(target, thread, ByteView(records_).first(whole));
    tell_of_losses(thread);
  }
  if (!progress.corrupt) return progress;
  if (summary_.notices.size() < kMostRingNotices)
    summary_.notices.push_back(error("recording.ring_overwritten", {{"tid", thread.thread.tid}}));
  // Or the thread would wait for room for ever.
  std::atomic_ref(thread.slot.as<layout::SlotHead>().ring.abandoned).store(1);
  thread.ring.reset();
  return {};
}

void Collector::tell_of_losses(ThreadReader& thread) {
  uint64_t lost = 0;
  for (const trace::ProbeTotals& totals : summary_.probes)
    lost += layout::read_probe_counters(thread.slot, totals.probe).lost_ring_full;
  const uint64_t before = std::exchange(thread.lost, lost);
  if (lost > before)
    deliver(trace::Loss{thread.thread.pid, thread.thread.tid, lost - before, monotonic_ns()});
}

void Collector::pass_on(const TargetReader& target, const ThreadReader& thread, ByteView records) {
  if (!feed_) {
    return for_each_space(*target.spaces, records, [&](trace::AddressSpaceId space, ByteView part) {
      deliver(trace::Events{thread.thread.pid, thread.thread.tid, space, part});
    });
  }
  for (const layout::RingReader::Stretch& stretch : thread.ring->stretches()) {
    const size_t size = std::min(stretch.size, records.size());
    layout::RingPlace place = stretch.place;
    for_each_space(*target.spaces, records.first(size), [&](trace::AddressSpaceId space, ByteView part) {
      feed_->merger().add_user({thread.thread.pid, thread.thread.tid}, space, part, place);
      place.offset += static_cast<uint32_t>(part.size());
    });
    records = records.subspan(size);
  }
}

// Returns the size of the records that are well-formed and within the limit.
size_t Collector::count_records(TargetReader& target, ThreadReader& thread) {
  const ByteView records = records_;
  const uint64_t latest = read_ticks() + kMostTicksAhead;
  SpaceLog::Period period{.until = 0};
  size_t offset = 0;
  while (events_left_ != 0) {
    const std::optional<trace::RecordFrame> header = trace::first_record(records.subspan(offset));
    if (!header || header->schema >= schemas_.size()) break;
    const KnownSchema& schema = schemas_[header->schema];
    if (header->size < schema.fixed_size) break;
    if (!schema.address_fields.empty() && status_) {
      if (header->ticks >= period.until) period = target.spaces->period_at(header->ticks);
      check(symbolizer_.name_addresses(period.space, records.subspan(offset, header->size),
                                       schema.address_fields, *sink_));
    }
    if (!schema.follows_event) {
      events_left_--;
      if (!feed_) summary_.probes[schema.probe - 1].events++;  // or the feed counts them
    }
    // A forged time would keep the record, and all behind it, waiting in memory.
    if (header->ticks > latest) std::memcpy(&records_[offset], &latest, sizeof latest);
    thread.complete_until = header->ticks;
    offset += header->size;
  }
  return offset;
}

}  // namespace weft::recording

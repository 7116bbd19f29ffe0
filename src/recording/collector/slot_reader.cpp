#include "recording/collector/slot_reader.h"

#include <atomic>

#include "layout/shared_header.h"
#include "layout/slot_layout.h"
#include "recording/flight/recorder.h"
#include "trace/records.h"

namespace weft::recording {
namespace {

constexpr size_t kMostRingNotices = 1000;
// Some milliseconds, which is far more than the clocks of two cores differ by.
constexpr uint64_t kMostTicksAhead = 1 << 24;
// Some seconds. A thread that is stopped in the middle of a record must not hold all output back for ever.
constexpr uint64_t kLongestLagTicks = uint64_t{1} << 34;

}  // namespace

void SlotReader::send_through(KernelFeed& feed) {
  feed_ = &feed;
  events_left_.reset();
}

SlotReader::TargetReader* SlotReader::find(process::TargetId id) {
  const auto found = targets_.find(id);
  return found == targets_.end() ? nullptr : &found->second;
}

void SlotReader::take(const TargetShared& shared) { outlet_.check(add_target(shared)); }

void SlotReader::take(const ChildInherited& child) {
  if (TargetReader* parent = find(child.target)) parent->threads_started++;
}

void SlotReader::take(const process::ThreadStarted& thread) {
  if (TargetReader* target = find(thread.target)) outlet_.check(add_thread(*target, thread));
}

void SlotReader::take(const process::TablesTaken& taken) {
  TargetReader* target = find(taken.target);
  if (target == nullptr) return;
  for (const auto& thread : taken.threads) tables_.add_thread(thread, target->space_of_tables());
  target->tables_taken++;
}

bool SlotReader::take(const process::ThreadEnded& ended) {
  TargetReader* target = find(ended.target);
  if (target == nullptr) return false;
  if (flight_ != nullptr) flight_->end_thread(ended.target, ended.slot);
  if (auto entry = target->threads.extract(ended.slot)) {
    const process::ThreadStarted& thread = entry.mapped().thread;
    if (!ended.name.empty()) outlet_.note_last_name({thread.pid, thread.tid, ended.name});
    close_thread(*target, entry.mapped(), ended.ticks);
  }
  return true;
}

void SlotReader::take(const process::TargetEnded& ended) {
  auto target = targets_.extract(ended.target);
  if (!target) return;
  if (flight_ != nullptr) flight_->end_target(ended.target);
  for (auto& [slot, thread] : target.mapped().threads) close_thread(target.mapped(), thread, ended.ticks);
  TargetReader& reader = target.mapped();
  add_hits_in_stubs(reader, counted_);
  MapsById left = empty_maps();
  move_entries(reader.left_by_threads, left);
  read_process_maps(reader.pid, reader.header.as<layout::SharedHeader>(), layout::Pool(reader.pool.bytes()),
                    ended.ticks, left);
  using Cause = process::TargetEnded::Cause;
  move_entries(left, left_in_maps_,
               (ended.cause == Cause::exited || ended.cause == Cause::executed) && !targets_.empty());
}

void SlotReader::end_all() {
  while (!targets_.empty())
    take(process::TargetEnded{.target = targets_.begin()->first,
                              .cause = process::TargetEnded::Cause::detached,
                              .ticks = read_ticks()});
}

MapsById SlotReader::empty_maps() const {
  MapsById maps;
  for (const auto& [id, map] : left_in_maps_) maps[id].shape = map.shape;
  return maps;
}

MapsById SlotReader::maps_with_live_processes() const {
  MapsById maps = left_in_maps_;
  const uint64_t now = read_ticks();
  for (const auto& [id, target] : targets_) {
    const auto& header = target.header.as<layout::SharedHeader>();
    MapsById left = target.left_by_threads;
    move_entries(left, maps);
    read_process_maps(target.pid, header, layout::Pool(target.pool.bytes()), now, maps);
    for (const auto& [slot, thread] : target.threads)
      read_thread_spans(target.pid, thread.thread.tid, header, thread.slot, now, maps);
  }
  return maps;
}

Result<void> SlotReader::add_target(const TargetShared& shared) {
  TargetReader& target = targets_[shared.target] = {
      shared.file, WEFT_TRY(Mapping::shared(shared.file->get(), 0, layout::kSharedHeaderSize)),
      WEFT_TRY(layout::map_pool(shared.file->get(), geometry_)), shared.spaces};
  if (flight_ != nullptr)
    flight_->add_target(shared.target, target.header.as<layout::SharedHeader>(), shared.spaces);
  return {};
}

Result<void> SlotReader::add_thread(TargetReader& target, const process::ThreadStarted& thread) {
  target.threads_started++;
  if (thread.muted) return {};
  target.pid = thread.pid;
  if (!target.threads.contains(thread.slot)) {
    Mapping head = WEFT_TRY(layout::map_slot(target.file->get(), geometry_, thread.slot));
    const layout::Slot slot(head.bytes(), layout::Pool(target.pool.bytes()), geometry_, thread.slot);
    target.threads[thread.slot] = {thread, std::move(head), slot};
  }
  ThreadReader& reader = target.threads.at(thread.slot);
  reader.thread = thread;
  reader.complete_until = watermark_;
  if (flight_ != nullptr) {
    flight_->add_thread(thread, reader.slot);
  } else if (geometry_.ring_size != 0 && !thread.stands_in) {
    reader.ring.emplace(reader.slot, geometry_, thread.address);
  }
  return {};
}

void SlotReader::close_thread(TargetReader& target, ThreadReader& thread, uint64_t ticks) {
  if (thread.thread.stands_in && flight_ == nullptr)
    thread.ring.emplace(thread.slot, geometry_, thread.thread.address);
  // The bound is for a target that goes on writing to the slot.
  for (uint64_t batches = (2 * geometry_.ring_size + layout::kRingReserve) / kBatchSize + 2; batches > 0;
       batches--) {
    if (!read_ring(target, thread).more_to_read) break;
  }
  outlet_.take_definitions();
  tables_.add_thread(thread.slot, target.space_of_tables());
  add_counters(thread, counted_);
  MapsById open = empty_maps();
  read_thread_spans(target.pid, thread.thread.tid, target.header.as<layout::SharedHeader>(), thread.slot,
                    ticks, open);
  move_entries(open, target.left_by_threads);
  if (instrument_ != nullptr) instrument_->end_thread(area_of(target, thread), ticks);
}

ThreadArea SlotReader::area_of(const TargetReader& target, const ThreadReader& thread) const {
  return ThreadArea::of(thread.slot, geometry_, thread.thread.pid, thread.thread.tid,
                        target.spaces->latest());
}

std::vector<ThreadArea> SlotReader::live_areas() const {
  std::vector<ThreadArea> areas;
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads) areas.push_back(area_of(target, thread));
  }
  return areas;
}

bool SlotReader::awaits_thread() {
  if (std::ranges::none_of(targets_, [](const auto& entry) { return entry.second.awaits_thread(); })) {
    awaits_since_ticks_.reset();
    return false;
  }
  if (!awaits_since_ticks_) awaits_since_ticks_ = read_ticks();
  return read_ticks() - *awaits_since_ticks_ < kLongestLagTicks / 8;
}

SlotReader::Round SlotReader::read_round(uint64_t now) {
  uint64_t complete_until = now;
  size_t bytes_read = 0;
  for (auto& [id, target] : targets_) {
    if (target.awaits_thread()) complete_until = std::min(complete_until, watermark_);
    for (auto& [slot, thread] : target.threads) {
      if (read_ring(target, thread).caught_up) thread.complete_until = now;
      complete_until = std::min(complete_until, thread.complete_until);
      bytes_read += records_.size();
    }
  }
  watermark_ =
      std::max({watermark_, complete_until, bytes_read == 0 ? now - std::min(now, kLongestLagTicks) : 0});
  return {bytes_read, watermark_};
}

layout::RingReader::Progress SlotReader::read_ring(TargetReader& target, ThreadReader& thread) {
  records_.clear();
  if (!thread.ring) return {.caught_up = !thread.thread.stands_in};
  layout::RingReader::Progress progress = thread.ring->read(records_, kBatchSize);
  if (!records_.empty()) {
    outlet_.take_definitions();
    const size_t whole = count_records(target, thread);
    progress.corrupt |= whole != records_.size() && events_left_ != 0U;
    if (whole != 0) pass_on(target, thread, ByteView(records_).first(whole));
    tell_of_losses(thread);
  }
  if (!progress.corrupt) return progress;
  if (counted_.notices.size() < kMostRingNotices)
    counted_.notices.push_back(error("recording.ring_overwritten", {{"tid", thread.thread.tid}}));
  // Or the thread would wait for room for ever.
  std::atomic_ref(thread.slot.as<layout::SlotHead>().ring.abandoned).store(1);
  thread.ring.reset();
  return {};
}

void SlotReader::tell_of_losses(ThreadReader& thread) {
  uint64_t lost = 0;
  for (const trace::ProbeTotals& totals : counted_.probes)
    lost += layout::read_probe_counters(thread.slot, totals.probe).lost_ring_full;
  const uint64_t before = std::exchange(thread.lost, lost);
  if (lost > before)
    outlet_.deliver(trace::Loss{thread.thread.pid, thread.thread.tid, lost - before, monotonic_ns()});
}

void SlotReader::pass_on(const TargetReader& target, const ThreadReader& thread, ByteView records) {
  if (feed_ == nullptr) {
    return for_each_space(*target.spaces, records, [&](trace::AddressSpaceId space, ByteView part) {
      outlet_.deliver(trace::Events{thread.thread.pid, thread.thread.tid, space, part});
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
size_t SlotReader::count_records(TargetReader& target, ThreadReader& thread) {
  const ByteView records = records_;
  const uint64_t latest = read_ticks() + kMostTicksAhead;
  SpaceLog::Period period{.until = 0};
  size_t offset = 0;
  while (events_left_ != 0U) {
    const std::optional<trace::RecordFrame> header = trace::first_record(records.subspan(offset));
    if (!header || header->schema >= outlet_.schemas().size()) break;
    const Outlet::KnownSchema& schema = outlet_.schemas()[header->schema];
    if (header->size < schema.fixed_size) break;
    if (!schema.address_fields.empty()) {
      if (header->ticks >= period.until) period = target.spaces->period_at(header->ticks);
      outlet_.name_addresses(period.space, records.subspan(offset, header->size), schema);
    }
    if (!schema.follows_event) {
      if (events_left_) --*events_left_;
      if (feed_ == nullptr) counted_.probes[schema.probe - 1].events++;  // or the feed counts them
    }
    // A forged time would keep the record, and all behind it, waiting in memory.
    if (header->ticks > latest) std::memcpy(&records_[offset], &latest, sizeof latest);
    thread.complete_until = header->ticks;
    offset += header->size;
  }
  return offset;
}

void SlotReader::add_counters(const ThreadReader& thread, trace::Summary& summary) {
  const bool has_untallied =
      layout::load_shared<uint64_t>(thread.slot.head(), offsetof(layout::SlotHead, untallied)) != 0;
  for (trace::ProbeTotals& totals : summary.probes) {
    if (has_untallied && totals.doubts.empty()) totals.doubts.push_back(error("probe.no_memory_for_totals"));
    const layout::ProbeCounters counters = layout::read_probe_counters(thread.slot, totals.probe);
    totals.lost_ring_full += counters.lost_ring_full;
    totals.faults += counters.faults;
    totals.lost_table_full += counters.lost_entries;
    totals.unwound += counters.unwound;
    totals.suspended_loads += counters.suspended_loads;
    if (counters.strays != 0 && totals.doubts.empty()) totals.doubts.push_back(error("probe.calls_strayed"));
    totals.overwritten += counters.recorded;  // until the flight recorder takes off those that it wrote
  }
}

void SlotReader::add_hits_in_stubs(const TargetReader& target, trace::Summary& summary) const {
  if (geometry_.stub_room == 0) return;
  auto& hits = target.header.as<layout::SharedHeader>().hits_in_stubs;
  for (trace::ProbeTotals& totals : summary.probes)
    totals.lost_no_slot += std::atomic_ref(hits.at(totals.probe));
}

void SlotReader::add_live_counters(trace::Summary& summary) const {
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads) add_counters(thread, summary);
    add_hits_in_stubs(target, summary);
  }
}

TableTotals SlotReader::tables_with_live_threads() const {
  TableTotals tables = tables_;
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads)
      tables.add_thread(thread.slot, target.space_of_tables());
  }
  return tables;
}

bool SlotReader::has_all_taken_tables() const {
  return std::ranges::all_of(targets_, [](const auto& entry) {
    const TargetReader& target = entry.second;
    return std::atomic_ref(target.header.as<layout::SharedHeader>().tables_taken) == target.tables_taken;
  });
}

}  // namespace weft::recording

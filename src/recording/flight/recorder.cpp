#include "recording/flight/recorder.h"

#include <algorithm>
#include <atomic>

#include "lang/syntax.h"
#include "layout/slot_layout.h"
#include "recording/flight/last_stack.h"
#include "trace/records.h"

namespace weft::recording::flight {
namespace {

constexpr uint64_t kDefaultKernelHistory = 16 << 20;
constexpr size_t kMostEndedThreads = 1024;
constexpr size_t kMostDeaths = 64;
// The recording is about to end when its last process dies, and one snapshot then serves for both.
constexpr uint64_t kLastDeathDelayNs = 1'000'000'000;

class OutputSink final : public trace::Sink {
 public:
  explicit OutputSink(std::function<void(const trace::Item&)> deliver) : deliver_(std::move(deliver)) {}

  Result<void> accept(const trace::Item& item) override {
    deliver_(item);
    return {};
  }
  Result<void> finish() override { return {}; }

 private:
  std::function<void(const trace::Item&)> deliver_;
};

size_t bytes_in(const layout::RingHistory& history) {
  size_t size = 0;
  for (const layout::RingHistory::Block& block : history.blocks) size += block.records.size();
  return size;
}

uint64_t triggers_skipped_in(const layout::Slot& slot) {
  return layout::load_shared<uint64_t>(slot.head(), offsetof(layout::SlotHead, flight.skipped_triggers));
}

}  // namespace

Recorder::Recorder(const Options& options, const layout::SlotGeometry& geometry,
                   stacks::Symbolizer& symbolizer, Host host)
    : options_(options),
      geometry_(geometry),
      symbolizer_(symbolizer),
      host_(std::move(host)),
      output_(std::make_unique<OutputSink>(host_.deliver)),
      marks_(host_.deliver),
      rate_limit_(options.flight->snapshot_interval_ns),
      is_event_([this](ByteView record) {
        return std::ranges::count(uncounted_schemas_, trace::frame_of(record).schema) == 0;
      }),
      kernel_(options.ring_size.value_or(kDefaultKernelHistory), is_event_) {
  has_kernel_triggers_ = std::ranges::any_of(options.probes, [](const lang::Probe& probe) {
    return probe.location.is_in_kernel() && probe.body &&
           std::ranges::count(probe.body->actions, lang::Action::Kind::snapshot, &lang::Action::kind) != 0;
  });
}

void Recorder::note_schema(const trace::Schema& schema) {
  if (schema.probe == 0) return;
  probe_of_schema_[schema.id] = schema.probe;
  if (schema.kind == trace::SchemaKind::mark) trigger_schemas_.push_back(schema.id);
  if (schema.follows_event) uncounted_schemas_.push_back(schema.id);
}

bool Recorder::is_trigger(ByteView record) const {
  return std::ranges::find(trigger_schemas_, trace::frame_of(record).schema) != trigger_schemas_.end();
}

uint64_t Recorder::idle_word() const {
  return rate_limit_.allows(monotonic_ns()) ? layout::kArmed : layout::kResting;
}

void Recorder::add_target(process::TargetId id, layout::SharedHeader& header,
                          std::shared_ptr<SpaceLog> spaces) {
  targets_[id] = {&header.freeze, std::move(spaces)};
}

void Recorder::add_thread(const process::ThreadStarted& thread, const layout::Slot& slot) {
  Target& target = targets_.at(thread.target);
  target.threads[thread.slot] = {{thread.pid, thread.tid}, target.spaces, slot, thread.address};
  forget_ended_threads();
}

// Only when a thread starts: when a process dies, the histories of all its threads must stay.
void Recorder::forget_ended_threads() {
  const auto has_died = [](const auto& entry) { return entry.second.killed.has_value(); };
  if (death_trigger_ || std::ranges::any_of(targets_, has_died)) return;
  while (ended_.size() > kMostEndedThreads || ended_bytes_ > 2 * geometry_.ring_size)
    forget_oldest_ended_thread();
}

void Recorder::forget_oldest_ended_thread() {
  const Thread& thread = ended_.front();
  forgotten_.add(thread.recorded.events_since({}), thread.ended_at);
  forgotten_unwritten_.add(thread.recorded.events_since(thread.written), thread.ended_at);
  ended_bytes_ -= bytes_in(thread.history);
  ended_.pop_front();
}

// The rings are the threads' own, so what clear() has forgotten is taken off their copies.
void Recorder::copy_history(Thread& thread, uint64_t ticks, uint64_t first_wanted) const {
  thread.history = layout::copy_history(thread.slot, geometry_, thread.address, ticks, first_wanted);
  if (cleared_until_ != 0) forget_records(thread.history, cleared_until_, is_event_);
}

// A trigger or a death that came earlier still gets its snapshot.
void Recorder::clear() {
  death_due_ns_ = 0;
  for (uint64_t left = RateLimit::kBurst; left > 0 && snapshot_if_due();) left--;
  cleared_until_ = read_ticks();
  await_records(cleared_until_);
  admit_kernel_records(cleared_until_, nullptr);
  kernel_.clear();
  while (!ended_.empty()) forget_oldest_ended_thread();
  deaths_.clear();
}

void Recorder::retire(Thread thread) {
  skipped_elsewhere_ += triggers_skipped_in(thread.slot);
  thread.ended_at = read_ticks();
  thread.recorded = {
      layout::load_shared<uint64_t>(thread.slot.head(), offsetof(layout::SlotHead, flight.records)),
      layout::load_shared<uint32_t>(thread.slot.head(), offsetof(layout::SlotHead, flight.marks))};
  if (thread.recorded.records == 0) return;
  copy_history(thread, thread.ended_at, 0);
  thread.slot = {};
  ended_bytes_ += bytes_in(thread.history);
  ended_.push_back(std::move(thread));
}

// Of a thread that ends, only the latest stretch is kept, which may not be the one that has been frozen.
void Recorder::serve_frozen(const Target& target) {
  const uint64_t frozen = std::atomic_ref(*target.freeze_word);
  if (frozen <= layout::kResting) return;
  // Other processes may have asked earlier.
  for (size_t left = targets_.size() + 1; left > 0 && std::atomic_ref(*target.freeze_word) == frozen; left--)
    snapshot_if_due();
}

void Recorder::end_thread(process::TargetId id, uint32_t slot) {
  Target& target = targets_.at(id);
  serve_frozen(target);
  if (auto thread = target.threads.extract(slot)) retire(std::move(thread.mapped()));
}

void Recorder::add_death(const process::Died& death) {
  const auto target = targets_.find(death.target);
  // A keeper that came with a later probe has told of it already.
  const auto is_same = [&](const Death& known) { return known.thread.pid == death.pid; };
  if (target == targets_.end() && std::ranges::any_of(deaths_, is_same)) return;
  const trace::AddressSpaceId space = target != targets_.end() ? target->second.spaces->latest() : 0;
  const bool can_unwind = target != targets_.end() && !death.registers.empty();
  Bytes record = marks_.death(death, can_unwind ? unwind_last_stack(death, space, symbolizer_) : CallStack());
  std::ignore =
      symbolizer_.name_addresses(space, record, trace::address_fields(marks_.schema_of(record)), *output_);
  if (deaths_.size() == kMostDeaths) deaths_.pop_front();
  deaths_.push_back({{death.pid, death.tid}, space, std::move(record)});
  if (target != targets_.end()) {
    target->second.killed = deaths_.back().thread;
  } else {
    death_trigger_ = {SnapshotCause::death, read_ticks(), deaths_.back().thread};
    death_due_ns_ = monotonic_ns() + kLastDeathDelayNs;
  }
}

void Recorder::end_target(process::TargetId id) {
  serve_frozen(targets_.at(id));
  Target target = std::move(targets_.extract(id).mapped());
  for (auto& [slot, thread] : target.threads) retire(std::move(thread));
  if (!target.killed) return;
  death_trigger_ = {SnapshotCause::death, read_ticks(), *target.killed};
  death_due_ns_ = targets_.empty() ? monotonic_ns() + kLastDeathDelayNs : 0;
}

uint64_t Recorder::skipped_triggers() const {
  uint64_t count = skipped_elsewhere_;
  for (const auto& [id, target] : targets_) {
    for (const auto& [slot, thread] : target.threads) count += triggers_skipped_in(thread.slot);
  }
  return count;
}

void Recorder::complete(trace::Summary& summary) const {
  // Until the end, what has not been written may still be in a ring.
  for (trace::ProbeTotals& totals : summary.probes)
    totals.overwritten = has_finished_ ? totals.overwritten - std::min(totals.overwritten, totals.events) : 0;
  uint64_t of_no_probe = 0;
  for (const auto& [schema, count] : kernel_.unwritten_by_schema) {
    const auto probe = probe_of_schema_.find(schema);
    (probe != probe_of_schema_.end() ? summary.probes.at(probe->second - 1).overwritten : of_no_probe) +=
        count;
  }
  if (of_no_probe != 0)
    summary.notices.push_back(error("flight.kernel_overwritten", {{"count", of_no_probe}}));
  if (const uint64_t skipped = skipped_triggers(); skipped != 0) {
    summary.notices.push_back(
        error("flight.rate_limited", {{"count", skipped},
                                      {"burst", RateLimit::kBurst},
                                      {"interval_ms", options_.flight->snapshot_interval_ns / 1'000'000}}));
  }
  if (corrupt_thread_)
    summary.notices.push_back(error("recording.ring_overwritten", {{"tid", *corrupt_thread_}}));
}

}  // namespace weft::recording::flight

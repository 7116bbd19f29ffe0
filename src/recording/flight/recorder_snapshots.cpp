// When a flight recorder takes a snapshot, and how.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "layout/slot_layout.h"
#include "recording/flight/recorder.h"
#include "trace/records.h"

namespace weft::recording::flight {
namespace {

// A probe in the target freezes the rings by itself, so there is no hurry.
constexpr uint64_t kCalmFlightPauseNs = 10'000'000;
// For a probe in the kernel, which cannot; and for sources that fill their buffers.
constexpr uint64_t kAlertFlightPauseNs = 1'000'000;
constexpr size_t kBusyPollBytes = 128 << 10;
constexpr size_t kMostWaitingBytes = 64 << 20;
constexpr uint64_t kLongestRecordWaitNs = 200'000'000;
constexpr std::chrono::microseconds kRecordWaitStep(200);

template <typename Word>
Word slot_word(const layout::Slot& slot, size_t offset) {
  return layout::load_shared<Word>(slot.head(), offset);
}

}  // namespace

// Those that have ended come first, since a thread that lives may have the id of one.
template <typename Visit>
void Recorder::for_each_thread(Visit visit) {
  for (Thread& thread : ended_) visit(thread);
  for (auto& [id, target] : targets_) {
    for (auto& [slot, thread] : target.threads) visit(thread);
  }
}

uint64_t Recorder::poll() {
  clocks_.sample();
  host_.poll_sources();
  const bool is_busy = kernel_.waiting_bytes() > kBusyPollBytes;
  if (earliest_trigger()) {
    if (host_.awaits_thread()) return kAlertFlightPauseNs;
    if (snapshot_if_due()) return 0;
  }
  admit_kernel_records(UINT64_MAX, nullptr);
  const uint64_t idle = idle_word();
  for (auto& [id, target] : targets_) {
    uint64_t other = idle == layout::kArmed ? layout::kResting : layout::kArmed;
    std::atomic_ref word(*target.freeze_word);
    if (word == other) word.compare_exchange_strong(other, idle);
  }
  return is_busy || has_kernel_triggers_ ? kAlertFlightPauseNs : kCalmFlightPauseNs;
}

std::optional<Recorder::Trigger> Recorder::earliest_trigger() {
  std::optional<Trigger> earliest;
  const auto consider = [&](const Trigger& trigger) {
    if (!earliest || trigger.ticks < earliest->ticks) earliest = trigger;
  };
  for (auto& [id, target] : targets_) {
    Trigger trigger{SnapshotCause::probe, std::atomic_ref(*target.freeze_word), {}, target.freeze_word};
    if (trigger.ticks <= layout::kResting) continue;
    for (const auto& [slot, thread] : target.threads) {
      if (slot_word<uint64_t>(thread.slot, offsetof(layout::SlotHead, flight.triggered_at)) == trigger.ticks)
        trigger.thread = thread.id;
    }
    consider(trigger);
  }
  if (!trigger_schemas_.empty() && rate_limit_.allows(monotonic_ns())) {
    kernel_.for_each_waiting([&](const KernelMark& mark, ByteView record) {
      if (is_trigger(record))
        consider({SnapshotCause::probe, trace::frame_of(record).ticks, {mark.pid, mark.tid}});
    });
  }
  if (death_trigger_ && monotonic_ns() >= death_due_ns_) consider(*death_trigger_);
  return earliest;
}

bool Recorder::snapshot_if_due() {
  const std::optional<Trigger> trigger = earliest_trigger();
  if (!trigger) return false;
  if (trigger->cause == SnapshotCause::death) death_trigger_.reset();
  if (rate_limit_.allows(monotonic_ns())) {
    rate_limit_.take(monotonic_ns());
    std::ignore = take_snapshot(*trigger, nullptr);
  } else {
    skipped_elsewhere_++;
    if (trigger->freeze_word != nullptr) std::atomic_ref(*trigger->freeze_word) = layout::kResting;
  }
  return true;
}

Result<void> Recorder::snapshot_on_request(trace::Sink& whole) {
  snapshot_if_due();
  return take_snapshot({SnapshotCause::request, read_ticks()}, &whole);
}

void Recorder::finish() {
  has_finished_ = true;
  const std::optional<Trigger> death = std::exchange(death_trigger_, {});
  for (uint64_t left = RateLimit::kBurst; left > 0 && snapshot_if_due();) left--;
  std::ignore = take_snapshot(
      {death ? SnapshotCause::death : SnapshotCause::end, read_ticks(), death.value_or(Trigger()).thread},
      nullptr);
}

void Recorder::freeze(uint64_t cut) {
  for (auto& [id, target] : targets_) {
    std::atomic_ref word(*target.freeze_word);
    if (uint64_t idle = word; idle <= layout::kResting) word.compare_exchange_strong(idle, cut);
  }
}

// A process that has asked for a later snapshot stays frozen.
void Recorder::thaw(uint64_t cut, const Trigger& trigger) {
  for (auto& [id, target] : targets_) {
    std::atomic_ref word(*target.freeze_word);
    const uint64_t frozen = word;
    const bool is_served = target.freeze_word == trigger.freeze_word || frozen == cut;
    if (!is_served && frozen > layout::kResting && frozen < cut) skipped_elsewhere_++;
    if (is_served || (frozen > layout::kResting && frozen < cut)) word = idle_word();
  }
}

// For those that were stamped before the cut, and are still on their way.
void Recorder::await_records(uint64_t cut) {
  const uint64_t deadline = monotonic_ns() + kLongestRecordWaitNs;
  const auto can_wait = [&] {
    std::this_thread::sleep_for(kRecordWaitStep);
    return monotonic_ns() < deadline;
  };
  while (!has_finished_ && host_.poll_sources() < cut && kernel_.waiting_bytes() < kMostWaitingBytes &&
         can_wait()) {
  }
  for_each_thread([&](const Thread& thread) {
    if (thread.slot.head().empty()) return;
    const auto head = [&] { return slot_word<uint64_t>(thread.slot, offsetof(layout::SlotHead, ring.head)); };
    for (const uint64_t seen = head(); seen > UINT32_MAX && head() == seen && can_wait();) {
    }
  });
}

void Recorder::admit_kernel_records(uint64_t cut, const Trigger* served) {
  const bool is_overfull = kernel_.waiting_bytes() >= 2 * kMostWaitingBytes;
  kernel_.admit(is_overfull ? UINT64_MAX : cut, [&](const KernelMark& /*mark*/, ByteView record) {
    if (!is_trigger(record)) return;
    has_kernel_triggers_ = true;
    if (served != nullptr && trace::frame_of(record).ticks == served->ticks) {
      served = nullptr;
    } else {
      skipped_elsewhere_++;
    }
  });
}

Snapshot Recorder::gather_new(uint64_t cut) {
  Snapshot snapshot(cut, marks_, is_event_);
  if (reset_ && reset_->ticks > last_cut_) snapshot.add_reset(*reset_);
  const Snapshot::Admit admit = [&](trace::AddressSpaceId space, ByteView record) {
    if (!host_.admit(space, record)) return false;
    host_.count_event(trace::frame_of(record).schema, false);
    return true;
  };
  for_each_thread([&](Thread& thread) {
    const Snapshot::Taken taken =
        snapshot.add_thread(thread.id, *thread.spaces, thread.history, thread.written, admit);
    thread.written = taken.until;
    if (taken.is_corrupt) corrupt_thread_ = thread.id.tid;
  });
  kernel_.for_each([&](KernelMark& mark, ByteView record) {
    const trace::RecordFrame frame = trace::frame_of(record);
    if (frame.ticks > cut || std::exchange(mark.is_written, true)) return;
    snapshot.add_kernel(mark, record);
    host_.count_event(frame.schema, true);
  });
  for (Death& death : deaths_) {
    if (trace::frame_of(death.record).ticks <= cut && !std::exchange(death.is_written, true))
      snapshot.add_death(death.thread, death.space, death.record);
  }
  snapshot.add_gap(GapSource::kernel, std::exchange(kernel_.overwritten_unwritten, {}));
  snapshot.add_gap(GapSource::ended_threads, std::exchange(forgotten_unwritten_, {}));
  return snapshot;
}

Snapshot Recorder::gather_all(uint64_t cut) {
  Snapshot snapshot(cut, marks_, is_event_);
  if (reset_) snapshot.add_reset(*reset_);
  for_each_thread([&](const Thread& thread) {
    snapshot.add_thread(thread.id, *thread.spaces, thread.history, {}, host_.admit);
  });
  kernel_.for_each([&](const KernelMark& mark, ByteView record) {
    if (trace::frame_of(record).ticks <= cut) snapshot.add_kernel(mark, record);
  });
  for (const Death& death : deaths_) snapshot.add_death(death.thread, death.space, death.record);
  snapshot.add_gap(GapSource::kernel, kernel_.overwritten);
  snapshot.add_gap(GapSource::ended_threads, forgotten_);
  return snapshot;
}

// A failure of the recording's own output is the host's to notice.
Result<void> Recorder::take_snapshot(Trigger trigger, trace::Sink* whole) {
  const uint64_t cut = std::max(std::min(trigger.ticks, read_ticks()), last_cut_ + 1);
  freeze(cut);
  await_records(cut);
  for_each_thread([&](Thread& thread) {
    if (!thread.slot.head().empty()) copy_history(thread, cut, whole != nullptr ? 0 : thread.written.records);
  });
  admit_kernel_records(cut, &trigger);
  const uint64_t skipped = skipped_triggers();
  thaw(cut, trigger);
  host_.take_definitions();

  SnapshotFacts facts{++snapshots_, trigger.cause, 0, skipped - std::exchange(skipped_and_told_, skipped)};
  const std::span<const ClockSample> clocks = clocks_.samples();
  const auto first_new = std::ranges::upper_bound(clocks, last_cut_, {}, &ClockSample::ticks);
  WEFT_TRY(gather_new(cut).write(*output_, {first_new, clocks.end()}, trigger.thread, facts));
  last_cut_ = cut;
  host_.notify(error("flight.snapshot_taken",
                     {{"number", facts.number}, {"cause", name_of(facts.cause)}, {"events", facts.events}}));
  Result<void> written = whole != nullptr ? gather_all(cut).write(*whole, clocks, {}, facts) : Result<void>();
  for_each_thread([](Thread& thread) {
    if (!thread.slot.head().empty()) thread.history = {};
  });
  return written;
}

}  // namespace weft::recording::flight

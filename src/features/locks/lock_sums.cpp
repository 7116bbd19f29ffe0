#include "features/locks/lock_sums.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "layout/slot_layout.h"

namespace weft::locks {
namespace {

using layout::LockCall;
using layout::LockCounts;
using layout::ThreadLocks;

// Threads come and go, each with locks of its own. Rows with waits have as much room again.
constexpr size_t kMostQuietLockRows = 1 << 18;
constexpr size_t kMostOpenLocks = 1 << 16;

constexpr std::array kLockSums = {&LockCounts::count,        &LockCounts::holds,
                                  &LockCounts::hold_total,   &LockCounts::contended,
                                  &LockCounts::wait_total,   &LockCounts::blocked_others,
                                  &LockCounts::failed_tries, &LockCounts::blocked_others_total,
                                  &LockCounts::timeouts};

class ThreadLockReader {
 public:
  explicit ThreadLockReader(const recording::ThreadArea& thread) : thread_(thread) {}

  template <typename Entry>
  [[nodiscard]] Entry at(uint64_t place) const {
    return read_at<Entry>(thread_.slot.at(base() + place, sizeof(Entry)), 0).value_or(Entry{});
  }

  void clear_longest_times(uint64_t place) const {
    auto* const live = thread_.slot.find<layout::LockRow>(base() + place);
    if (live == nullptr) return;
    std::atomic_ref(live->counts.hold_max).store(0);
    std::atomic_ref(live->counts.wait_max).store(0);
  }

  [[nodiscard]] LockSums::Key key_of(const layout::LockKey& key) const {
    return {thread_.pid, key.lock, key.site, thread_.space};
  }

  [[nodiscard]] uint64_t lost() const {
    return layout::load_shared<uint64_t>(thread_.area, offsetof(ThreadLocks, lost));
  }

  template <typename Visit>
  void for_each_row(Visit visit) const {
    const size_t arena = thread_.place + offsetof(ThreadLocks, arena);
    for (const layout::Slot::Entries& entries : thread_.slot.entries_of(arena, layout::kLockArenaSize)) {
      const uint64_t first = entries.place - base();
      for (uint64_t place = first; place - first < entries.bytes.size();) {
        const bool is_row = at<layout::LockKey>(place).site != 0;
        if (is_row) visit(place, at<layout::LockRow>(place));
        place += is_row ? sizeof(layout::LockRow) : sizeof(layout::LockHold);
      }
    }
  }

 private:
  [[nodiscard]] uint64_t base() const { return thread_.place + offsetof(ThreadLocks, no_row); }

  const recording::ThreadArea& thread_;
};

LockCounts counts_since(const LockSums::Baseline& baseline, size_t index, LockCounts counts) {
  if (index < baseline.rows.size()) {
    for (const auto member : kLockSums) counts.*member -= baseline.rows[index].*member;
  }
  return counts;
}

bool is_read_site(uint64_t site) {
  return site >> layout::kLockKindShift == static_cast<uint64_t>(layout::LockKind::read);
}

}  // namespace

void add_lock_counts(LockCounts& sum, const LockCounts& counts) {
  for (const auto member : kLockSums) sum.*member += counts.*member;
  sum.hold_max = std::max(sum.hold_max, counts.hold_max);
  sum.wait_max = std::max(sum.wait_max, counts.wait_max);
}

LockSums::Baseline LockSums::take_baseline(const recording::ThreadArea& thread) {
  const ThreadLockReader reader(thread);
  Baseline baseline{.lost = reader.lost()};
  reader.for_each_row([&](uint64_t place, const layout::LockRow& row) {
    reader.clear_longest_times(place);
    baseline.rows.push_back(row.counts);
  });
  return baseline;
}

LockSums::Row* LockSums::add_row(const Key& key, const LockCounts& counts) {
  const bool is_quiet = counts.contended == 0 && counts.blocked_others == 0;
  if (rows.size() >= (is_quiet ? 1 : 2) * kMostQuietLockRows && !rows.contains(key)) {
    lost += counts.count;
    return nullptr;
  }
  Row& sum = rows[key];
  add_lock_counts(sum.counts, counts);
  return &sum;
}

void LockSums::move_rows(const recording::ThreadArea& thread, Baseline& baseline,
                         const std::function<bool(RuntimeAddress)>& is_wanted) {
  const ThreadLockReader reader(thread);
  size_t next = 0;
  reader.for_each_row([&](uint64_t place, const layout::LockRow& row) {
    const size_t index = next++;
    const RuntimeAddress site(row.key.site & layout::kSiteAddressMask);
    if (!is_wanted(RuntimeAddress(row.key.lock)) && !is_wanted(site - 1)) return;
    const LockCounts counts = counts_since(baseline, index, row.counts);
    if (std::ranges::all_of(kLockSums, [&](const auto member) { return counts.*member == 0; })) return;
    add_row(reader.key_of(row.key), counts);
    reader.clear_longest_times(place);
    baseline.rows.resize(std::max(baseline.rows.size(), index + 1));
    baseline.rows[index] = row.counts;
  });
}

void LockSums::forget_rows(const recording::ThreadArea& thread) {
  std::atomic_ref(reinterpret_cast<ThreadLocks*>(thread.area.data())->arena.first).store(0);
}

void LockSums::add_thread(const recording::ThreadArea& thread, const Baseline& baseline, uint64_t now) {
  const ThreadLockReader reader(thread);
  const auto add_open = [&](const Open& found) {
    if (open.size() < kMostOpenLocks && rows.contains(found.key)) open.push_back(found);
  };
  lost += reader.lost() - baseline.lost;
  size_t index = 0;
  reader.for_each_row([&](uint64_t place, const layout::LockRow& row) {
    const Key key = reader.key_of(row.key);
    Row* sum = add_row(key, counts_since(baseline, index++, row.counts));
    if (sum == nullptr) return;
    const auto hold = reader.at<layout::LockHold>(row.key.link);
    sum->last_change = std::max(sum->last_change, hold.since);
    if (hold.depth != 0 && hold.key.link == place)
      add_open({.key = key, .tid = thread.tid, .since = hold.since, .until = now});
  });

  for (const size_t offset : {offsetof(ThreadLocks, interrupted), offsetof(ThreadLocks, call)}) {
    const LockCall call = read_at<LockCall>(thread.area, offset).value_or(LockCall{});
    if (call.stack_pointer == 0 ||
        (call.flags & (LockCall::kTries | LockCall::kAwaitsCondition | LockCall::kHasNoRow)) != 0)
      continue;
    add_open({reader.key_of(reader.at<layout::LockKey>(call.row)), thread.tid, true,
              (call.flags & LockCall::kFoundBusy) != 0, call.began, now});
  }
}

std::vector<LockSums::Open> LockSums::still_open() const {
  using Lock = std::pair<int32_t, uint64_t>;
  std::map<Lock, uint64_t> last_changes;
  for (const Open& it : open) last_changes[{it.key.pid, it.key.lock}] = 0;
  for (const auto& [key, row] : rows) {
    const auto found = last_changes.find({key.pid, key.lock});
    if (found != last_changes.end()) found->second = std::max(found->second, row.last_change);
  }

  std::vector<Open> kept;
  std::set<Lock> held;
  for (const Open& it : open) {
    const Lock lock{it.key.pid, it.key.lock};
    if (it.is_waiting || (!is_read_site(it.key.site) && it.since != last_changes[lock])) continue;
    kept.push_back(it);
    if (!is_read_site(it.key.site)) held.insert(lock);
  }
  std::ranges::copy_if(open, std::back_inserter(kept), [&](const Open& it) {
    return it.is_waiting && (it.found_busy || held.contains({it.key.pid, it.key.lock}));
  });
  return kept;
}

}  // namespace weft::locks

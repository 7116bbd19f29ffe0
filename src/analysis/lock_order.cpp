#include "analysis/lock_order.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

namespace weft::analysis {
namespace {

using trace::LockTotals;
using LockIdentity = std::pair<int32_t, RuntimeAddress>;

// A shorter wait may be about to end, or may have been read while it ended.
constexpr uint64_t kShortestDeadlockNs = 100'000'000;

LockIdentity identity_of(const LockTotals& row) { return {row.pid, row.address}; }

// One that causes waits matters as much as one that waits.
std::tuple<uint64_t, uint64_t, uint64_t> weight_of_site(const LockTotals* row) {
  return {std::max(row->wait_total_ns, row->blocked_others_ns), row->wait_total_ns, row->hold_total_ns};
}

}  // namespace

std::string lock_name(const LockTotals& row) {
  return row.name.empty() ? fmt::format("{:#x}", row.address.value) : row.name;
}

void add_lock_totals(LockTotals& sum, const LockTotals& row) {
  for (const auto member : {&LockTotals::count, &LockTotals::holds, &LockTotals::hold_total_ns,
                            &LockTotals::contended, &LockTotals::wait_total_ns, &LockTotals::blocked_others,
                            &LockTotals::blocked_others_ns, &LockTotals::failed_tries, &LockTotals::timeouts})
    sum.*member += row.*member;
  sum.hold_max_ns = std::max(sum.hold_max_ns, row.hold_max_ns);
  sum.wait_max_ns = std::max(sum.wait_max_ns, row.wait_max_ns);
}

std::vector<const LockTotals*> rank_locks(std::span<const LockTotals> rows) {
  struct OfLock {
    std::pair<uint64_t, uint64_t> wait_and_hold;
    std::vector<const LockTotals*> rows;
  };
  std::map<LockIdentity, OfLock> by_lock;
  for (const LockTotals& row : rows) {
    OfLock& lock = by_lock[identity_of(row)];
    lock.wait_and_hold.first += row.wait_total_ns;
    lock.wait_and_hold.second += row.hold_total_ns;
    lock.rows.push_back(&row);
  }
  std::vector<OfLock*> locks;
  locks.reserve(by_lock.size());
  for (auto& [identity, lock] : by_lock) locks.push_back(&lock);
  std::stable_sort(locks.begin(), locks.end(), [](const OfLock* left, const OfLock* right) {
    return left->wait_and_hold > right->wait_and_hold;
  });

  std::vector<const LockTotals*> ranked;
  for (OfLock* lock : locks) {
    std::ranges::stable_sort(lock->rows, std::greater(), weight_of_site);
    ranked.insert(ranked.end(), lock->rows.begin(), lock->rows.end());
  }
  return ranked;
}

// Lets each thread that can go on release its locks, until only those that cannot are left.
std::set<int32_t> deadlocked_threads(const trace::LockTable& table) {
  struct Contest {
    size_t holders = 0;
    std::vector<int32_t> waiters;
  };
  const auto is_long_wait = [](const trace::OpenLock& it) {
    return it.is_waiting && it.duration_ns >= kShortestDeadlockNs;
  };
  std::set<int32_t> stuck;
  for (const trace::OpenLock& it : table.open) {
    if (is_long_wait(it)) stuck.insert(it.tid);
  }
  std::map<LockIdentity, Contest> contests;
  std::map<int32_t, std::vector<Contest*>> held_by;
  for (const trace::OpenLock& it : table.open) {
    Contest& contest = contests[identity_of(table.rows[it.row])];
    if (is_long_wait(it)) contest.waiters.push_back(it.tid);
    if (it.is_waiting || !stuck.contains(it.tid)) continue;
    contest.holders++;
    held_by[it.tid].push_back(&contest);
  }

  std::vector<Contest*> free;
  for (auto& [identity, contest] : contests) {
    if (contest.holders == 0) free.push_back(&contest);
  }
  for (size_t next = 0; next < free.size(); next++) {
    for (const int32_t tid : free[next]->waiters) {
      if (stuck.erase(tid) == 0) continue;
      for (Contest* contest : held_by[tid]) {
        if (--contest->holders == 0) free.push_back(contest);
      }
    }
  }
  return stuck;
}

}  // namespace weft::analysis

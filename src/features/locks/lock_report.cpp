#include "features/locks/lock_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "trace/field_reader.h"

namespace weft::locks {

// The messages of format 1.
void describe(auto& field, LockTotals& it) {
  trace::describe_in_order(field, it.pid, it.address, it.name, it.kind, it.site, it.has_holds, it.count,
                           it.holds, it.hold_total_ns, it.hold_max_ns, it.contended, it.wait_total_ns,
                           it.wait_max_ns, it.blocked_others, it.blocked_others_ns, it.failed_tries,
                           it.timeouts);
}
void describe(auto& field, OpenLock& it) {
  trace::describe_in_order(field, it.row, it.tid, it.is_waiting, it.duration_ns);
}
void describe(auto& field, LockReport& it) {
  trace::describe_in_order(field, it.is_in_kernel, it.sites, it.rows, it.open, it.lost);
}

namespace {

using enum trace::ColumnType;
using trace::Cell;
using trace::Role;

// A shorter wait may be about to end, or may have been read while it ended.
constexpr uint64_t kShortestDeadlockNs = 100'000'000;

// Lets each thread that can go on release its locks, until only those that cannot are left.
std::set<int32_t> deadlocked_threads(const LockReport& report) {
  struct Contest {
    size_t holders = 0;
    std::vector<int32_t> waiters;
  };
  const auto is_long_wait = [](const OpenLock& it) {
    return it.is_waiting && it.duration_ns >= kShortestDeadlockNs;
  };
  std::set<int32_t> stuck;
  for (const OpenLock& it : report.open) {
    if (is_long_wait(it)) stuck.insert(it.tid);
  }
  std::map<LockIdentity, Contest> contests;
  std::map<int32_t, std::vector<Contest*>> held_by;
  for (const OpenLock& it : report.open) {
    Contest& contest = contests[{report.rows[it.row].pid, report.rows[it.row].address.value}];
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

// Makes the columns and cells that say which lock it is, and where it is taken.
class LockPlaces {
 public:
  explicit LockPlaces(const LockReport& report) : report_(report) {
    for (const trace::Symbol& site : report.sites)
      sites_.push_back(site.functions.empty() ? Cell() : stacks_->add_frame(site));
  }

  [[nodiscard]] trace::Table table(std::string name, std::string title,
                                   std::initializer_list<trace::Column> more) const {
    trace::Table table{std::move(name),
                       std::move(title),
                       {{"name", plain, Role::detail, "LOCK"},
                        {"", plain, Role::key, "", "lock"},
                        {"kind", plain, Role::key, "KIND", "kind"},
                        {"site", frame, Role::key, "SITE", "site"},
                        {"address", address},
                        {.name = "pid", .in_json = trace::InJson::if_known},
                        {.name = "offset", .in_json = trace::InJson::if_known}},
                       {},
                       stacks_};
    table.columns.insert(table.columns.end(), more);
    return table;
  }

  [[nodiscard]] trace::Row row(const LockTotals& it, std::initializer_list<Cell> more) const {
    const trace::Symbol& site = report_.sites[it.site];
    // The kernel has no lines to tell a function's sites apart.
    const bool has_offset = report_.is_in_kernel && site.code.size() != 0;
    trace::Row row{{it.name.empty() ? fmt::format("{:#x}", it.address.value) : it.name, it.name, it.kind,
                    sites_[it.site], it.address.value, report_.is_in_kernel ? Cell() : it.pid,
                    has_offset ? site.address.value - site.code.begin.value : Cell()}};
    row.cells.insert(row.cells.end(), more);
    return row;
  }

 private:
  const LockReport& report_;
  std::shared_ptr<trace::Stacks> stacks_ = std::make_shared<trace::Stacks>();
  std::vector<Cell> sites_;
};

trace::Table lock_table(const LockReport& report, const LockPlaces& places) {
  trace::Table table = places.table(
      "lock", "Locks",
      {{"count", count, Role::sum, "COUNT", "weft_lock_acquisitions_total", "Acquisitions of a lock."},
       {"contended", count, Role::sum, "WAITED", "weft_lock_waits_total",
        "Calls that had to wait for a lock."},
       {"wait_total_ns", duration, Role::sum, "WAIT", "weft_lock_wait_seconds_total",
        "Time spent waiting for a lock."},
       {"wait_max_ns", duration, Role::max, "MAX WAIT"},
       {"hold_total_ns", duration, Role::sum, "HOLD", "weft_lock_hold_seconds_total",
        "Time for which a lock was held."},
       {"hold_avg_ns", duration, Role::detail, "AVG HOLD"},
       {"hold_max_ns", duration, Role::max, "MAX HOLD"},
       {"blocked_others", count, Role::sum, "BLOCKED", "weft_lock_blocked_others_total",
        "Waits that a holder caused."},
       {"blocked_others_ns", duration, Role::sum},
       {"failed_tries", count, Role::sum},
       {"timeouts", count, Role::sum},
       {"", count, Role::sum}});
  table.left_out_metric = "weft_lock_rows_left_out";
  for (const LockTotals& it : report.rows) {
    const auto if_known = [&](uint64_t value) { return it.has_holds ? value : Cell(); };
    table.rows.push_back(places.row(
        it, {if_known(it.count), it.contended, it.wait_total_ns, it.wait_max_ns, if_known(it.hold_total_ns),
             if_known(it.hold_total_ns / std::max<uint64_t>(it.holds, 1)), if_known(it.hold_max_ns),
             if_known(it.blocked_others), if_known(it.blocked_others_ns), if_known(it.failed_tries),
             it.timeouts, it.holds}));
  }
  rank(table.rows);
  return table;
}

// Those of a deadlock first, and then by thread.
trace::Table open_lock_table(const LockReport& report, const LockPlaces& places) {
  trace::Table table = places.table("open_lock", "Locks still held or waited for",
                                    {{"tid", thread}, {"duration_ns", duration}, {"state"}, {"deadlocked"}});
  const std::set<int32_t> stuck = deadlocked_threads(report);
  std::vector<OpenLock> open = report.open;
  std::ranges::stable_sort(open, {}, [&](const OpenLock& it) {
    return std::tuple(!stuck.contains(it.tid), it.tid, it.is_waiting);
  });
  for (const OpenLock& it : open)
    table.rows.push_back(
        places.row(report.rows[it.row],
                   {it.tid, it.duration_ns, it.is_waiting ? "waits" : "holds", stuck.contains(it.tid)}));
  if (!stuck.empty())
    table.warning = fmt::format("Deadlock: {} {} cannot go on.", stuck.size() == 1 ? "thread" : "threads",
                                fmt::join(stuck, ", "));
  return table;
}

trace::Table closing_table(const LockReport& report) {
  std::set<LockIdentity> locks;
  uint64_t acquisitions = 0;
  uint64_t waits = 0;
  for (const LockTotals& it : report.rows) {
    locks.emplace(it.pid, it.address.value);
    acquisitions += it.count;
    waits += it.contended;
  }
  // In user code, the probe has counted the losses already.
  return {.name = "locks",
          .columns =
              {{}, {}, {}, {}, {.name = report.is_in_kernel ? "lost" : "", .in_json = trace::InJson::never}},
          .rows = {{{report.is_in_kernel, locks.size(), acquisitions, waits, report.lost}}},
          .is_closing = true};
}

}  // namespace

void rank(std::vector<trace::Row>& rows) {
  std::map<LockIdentity, std::pair<uint64_t, uint64_t>> of_lock;
  for (const trace::Row& row : rows) {
    of_lock[lock_in(row)].first += row[kWait].count();
    of_lock[lock_in(row)].second += row[kHold].count();
  }
  std::vector<std::pair<std::array<uint64_t, 8>, trace::Row>> keyed;
  keyed.reserve(rows.size());
  for (trace::Row& row : rows) {
    const LockIdentity lock = lock_in(row);
    const uint64_t wait = row[kWait].count();
    // A site that causes waits matters as much as one that waits.
    const std::array key{~of_lock[lock].first,
                         ~of_lock[lock].second,
                         lock.first,
                         lock.second,
                         ~std::max(wait, row[kBlockedTime].count()),
                         ~wait,
                         ~row[kHold].count(),
                         keyed.size()};
    keyed.emplace_back(key, std::move(row));
  }
  std::ranges::sort(keyed, {}, [](const auto& it) -> const auto& { return it.first; });
  for (size_t index = 0; index < rows.size(); index++) rows[index] = std::move(keyed[index].second);
}

void add_tables(trace::TableList& tables, const LockReport& report) {
  const LockPlaces places(report);
  add_table(tables, lock_table(report, places));
  add_table(tables, open_lock_table(report, places));
  add_table(tables, closing_table(report));
}

std::optional<trace::TableList> upgrade(std::string_view /*subcommand*/,
                                        std::span<const trace::OldTotals> old) {
  const std::optional<LockReport> report = trace::read_old_totals<LockReport>(old.back());
  if (!report ||
      std::ranges::any_of(report->rows,
                          [&](const LockTotals& it) { return it.site >= report->sites.size(); }) ||
      std::ranges::any_of(report->open, [&](const OpenLock& it) { return it.row >= report->rows.size(); }))
    return std::nullopt;
  trace::TableList tables;
  add_tables(tables, *report);
  return tables;
}

}  // namespace weft::locks

#include "outputs/lock_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/lock_order.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using trace::LockTable;
using trace::LockTotals;
using LockCells = std::vector<std::string>;

constexpr size_t kLockRowsInText = 40;
constexpr size_t kSitesOfLockInText = 5;  // if not all rows fit
constexpr size_t kOpenLocksInText = 40;
// More locks than this, with no name and no waiting, are one row of text for their site.
constexpr size_t kMostNamelessLocks = 3;

uint64_t average_hold(const LockTotals& row) { return row.hold_total_ns / std::max<uint64_t>(row.holds, 1); }

std::string lock_amount(uint64_t count) { return count == 0 ? "-" : std::to_string(count); }

std::string lock_time(uint64_t nanoseconds) {
  std::string text;
  append_duration(text, nanoseconds);
  return nanoseconds == 0 ? "-" : text;
}

const trace::SourceLine* line_of_site(const trace::Symbol& site) {
  return site.lines.empty() || site.lines.front().file.empty() ? nullptr : &site.lines.front();
}

// The kernel has no lines to tell a function's sites apart.
std::optional<uint64_t> offset_of_site(const LockTable& table, const trace::Symbol& site) {
  if (!table.is_in_kernel || site.code.size() == 0) return std::nullopt;
  return site.address.value - site.code.begin.value;
}

std::string site_text(const LockTable& table, const LockTotals& row) {
  const trace::Symbol& site = table.sites[row.site];
  if (site.functions.empty()) return "(not seen)";
  const std::string& function = site.functions.front();
  if (const trace::SourceLine* line = line_of_site(site))
    return fmt::format("{} ({}:{})", function, line->file.substr(line->file.rfind('/') + 1), line->line);
  if (const std::optional<uint64_t> offset = offset_of_site(table, site))
    return fmt::format("{}+{:#x}", function, *offset);
  return site.module.empty() ? function : fmt::format("{} ({})", function, site.module);
}

// The first `numbers` columns are aligned to the right.
void append_lock_columns(std::string& out, std::vector<LockCells> lines, size_t numbers) {
  std::vector<size_t> widths(lines.front().size());
  for (LockCells& cells : lines) {
    for (size_t column = 0; column < cells.size(); column++) {
      cells[column] = escape_for_terminal(cells[column]);
      widths[column] = std::max(widths[column], display_width(cells[column]));
    }
  }
  for (const LockCells& cells : lines) {
    for (size_t column = 0; column < cells.size(); column++) {
      const std::string padding(column + 1 < cells.size() ? widths[column] - display_width(cells[column]) : 0,
                                ' ');
      out += "  " + (column < numbers ? padding + cells[column] : cells[column] + padding);
    }
    out += '\n';
  }
}

std::vector<LockTotals> with_nameless_locks_folded(const LockTable& table) {
  std::set<std::pair<int32_t, RuntimeAddress>> contended;
  for (const LockTotals& row : table.rows) {
    if (row.contended != 0) contended.emplace(row.pid, row.address);
  }
  std::vector<LockTotals> rows;
  std::map<std::tuple<int32_t, uint32_t, std::string_view>, std::vector<const LockTotals*>> nameless;
  for (const LockTotals& row : table.rows) {
    // Such a row is there only for a wait that has not ended.
    if ((row.count | row.holds | row.contended | row.blocked_others | row.failed_tries) == 0) continue;
    if (row.name.empty() && !contended.contains({row.pid, row.address})) {
      nameless[{row.pid, row.site, row.kind}].push_back(&row);
    } else {
      rows.push_back(row);
    }
  }
  for (uint64_t folded = 0; const auto& [site, group] : nameless) {
    const bool folds = group.size() > kMostNamelessLocks;
    for (const LockTotals* row : group) {
      if (folds && row != group.front()) {
        analysis::add_lock_totals(rows.back(), *row);
      } else {
        rows.push_back(*row);
      }
    }
    if (!folds) continue;
    rows.back().name = "(" + counted(group.size(), "lock") + ")";
    rows.back().address = RuntimeAddress(folded++);
  }
  return rows;
}

LockCells cells_of_lock(const LockTable& table, const LockTotals& row, std::string name) {
  const auto if_known = [&](std::string cell) { return row.has_holds ? std::move(cell) : ""; };
  std::string site = site_text(table, row);
  if (row.failed_tries != 0) site += fmt::format(", {} tried in vain", row.failed_tries);
  if (row.timeouts != 0) site += fmt::format(", {} timed out", row.timeouts);
  return {if_known(lock_amount(row.count)),
          lock_amount(row.contended),
          lock_time(row.wait_total_ns),
          lock_time(row.wait_max_ns),
          if_known(lock_time(row.hold_total_ns)),
          if_known(lock_time(average_hold(row))),
          if_known(lock_time(row.hold_max_ns)),
          if_known(lock_amount(row.blocked_others)),
          std::move(name),
          row.kind,
          std::move(site)};
}

void append_lock_rows(std::string& out, const LockTable& table) {
  constexpr size_t kNumberColumns = 8;
  const std::vector<LockTotals> rows = with_nameless_locks_folded(table);
  if (rows.empty()) return;
  const bool has_processes =
      std::ranges::any_of(rows, [&](const LockTotals& row) { return row.pid != rows.front().pid; });
  std::vector<LockCells> lines = {{"COUNT", "WAITED", "WAIT", "MAX WAIT", "HOLD", "AVG HOLD", "MAX HOLD",
                                   "BLOCKED", "LOCK", "KIND", "SITE"}};
  std::map<std::pair<int32_t, RuntimeAddress>, size_t> sites;
  for (const LockTotals* row : analysis::rank_locks(rows)) {
    if (lines.size() > kLockRowsInText) break;
    if (rows.size() > kLockRowsInText && ++sites[{row->pid, row->address}] > kSitesOfLockInText) continue;
    const std::string name = analysis::lock_name(*row);
    lines.push_back(
        cells_of_lock(table, *row, has_processes ? fmt::format("{} in {}", name, row->pid) : name));
  }
  const size_t hidden = rows.size() + 1 - lines.size();
  size_t numbers = kNumberColumns;
  for (size_t column = kNumberColumns; column-- > 0;) {
    if (std::any_of(lines.begin() + 1, lines.end(),
                    [&](const LockCells& cells) { return !cells[column].empty(); }))
      continue;
    for (LockCells& cells : lines) cells.erase(cells.begin() + static_cast<ptrdiff_t>(column));
    numbers--;
  }
  append_lock_columns(out, std::move(lines), numbers);
  if (hidden != 0) out += fmt::format("  and {}: --json shows all\n", counted(hidden, "more row"));
}

// Those of a deadlock first, and then by thread.
std::vector<trace::OpenLock> ranked_open_locks(const LockTable& table, const std::set<int32_t>& deadlocked) {
  std::vector<trace::OpenLock> open = table.open;
  std::ranges::stable_sort(open, {}, [&](const trace::OpenLock& it) {
    return std::tuple(!deadlocked.contains(it.tid), it.tid, it.is_waiting);
  });
  return open;
}

void append_open_locks(std::string& out, const LockTable& table) {
  const std::set<int32_t> deadlocked = analysis::deadlocked_threads(table);
  std::vector<LockCells> lines = {{"THREAD", "FOR", "STILL", "LOCK", "KIND", "SITE"}};
  for (const trace::OpenLock& it : ranked_open_locks(table, deadlocked)) {
    if (lines.size() > kOpenLocksInText) break;
    const LockTotals& row = table.rows[it.row];
    lines.push_back({std::to_string(it.tid), lock_time(it.duration_ns), it.is_waiting ? "waits for" : "holds",
                     analysis::lock_name(row), row.kind, site_text(table, row)});
  }
  const size_t hidden = table.open.size() + 1 - lines.size();
  append_lock_columns(out, std::move(lines), 2);
  if (hidden != 0) out += fmt::format("  and {}: --json shows all\n", counted(hidden, "more row"));
  if (deadlocked.empty()) return;
  out += fmt::format("  Deadlock: {} {} cannot go on.\n", deadlocked.size() == 1 ? "thread" : "threads",
                     fmt::join(deadlocked, ", "));
}

std::string json_of_lock_place(const LockTable& table, const LockTotals& row) {
  const trace::Symbol& site = table.sites[row.site];
  std::string members =
      fmt::format(R"("kind":{},"address":"{:#x}")", json_string(row.kind), row.address.value);
  if (!table.is_in_kernel) members += fmt::format(R"(,"pid":{})", row.pid);
  if (!site.module.empty()) members += R"(,"module":)" + json_string(site.module);
  if (const trace::SourceLine* line = line_of_site(site))
    members += fmt::format(R"(,"file":{},"line":{})", json_string(line->file), line->line);
  if (const std::optional<uint64_t> offset = offset_of_site(table, site))
    members += fmt::format(R"(,"offset":{})", *offset);
  return members;
}

std::string json_of_lock_names(const LockTable& table, const LockTotals& row) {
  const std::vector<std::string>& functions = table.sites[row.site].functions;
  return fmt::format(R"("name":{},"site":{})", json_string(analysis::lock_name(row)),
                     functions.empty() ? "null" : json_string(functions.front()));
}

}  // namespace

void append_text_locks(std::string& out, const LockTable& table) {
  append_lock_rows(out, table);
  if (!table.open.empty()) append_open_locks(out += '\n', table);
}

void append_json_locks(std::string& out, const LockTable& table) {
  for (const LockTotals* row : analysis::rank_locks(table.rows)) {
    const auto if_known = [&](uint64_t value) { return row->has_holds ? std::to_string(value) : "null"; };
    out += fmt::format(
        R"({{"type":"lock",{},"count":{},"hold_total_ns":{},"hold_max_ns":{},"hold_avg_ns":{},)"
        R"("wait_total_ns":{},"wait_max_ns":{},"contended":{},"blocked_others":{},)"
        R"("blocked_others_ns":{},"failed_tries":{},"timeouts":{},{}}})",
        json_of_lock_names(table, *row), if_known(row->count), if_known(row->hold_total_ns),
        if_known(row->hold_max_ns), if_known(average_hold(*row)), row->wait_total_ns, row->wait_max_ns,
        row->contended, if_known(row->blocked_others), if_known(row->blocked_others_ns),
        if_known(row->failed_tries), row->timeouts, json_of_lock_place(table, *row));
    out += '\n';
  }
  const std::set<int32_t> deadlocked = analysis::deadlocked_threads(table);
  for (const trace::OpenLock& it : ranked_open_locks(table, deadlocked)) {
    const LockTotals& row = table.rows[it.row];
    out +=
        fmt::format(R"({{"type":"open_lock",{},"tid":{},"state":"{}","duration_ns":{},"deadlocked":{},{}}})",
                    json_of_lock_names(table, row), it.tid, it.is_waiting ? "waits" : "holds", it.duration_ns,
                    deadlocked.contains(it.tid), json_of_lock_place(table, row));
    out += '\n';
  }
}

void append_closing_summary(std::string& out, const LockTable& table) {
  LockTotals sum;
  std::set<std::pair<int32_t, RuntimeAddress>> locks;
  for (const LockTotals& row : table.rows) {
    analysis::add_lock_totals(sum, row);
    locks.emplace(row.pid, row.address);
  }
  const bool has_counts = !table.is_in_kernel || sum.count != 0;
  out += fmt::format(
      "weft: {}, {}{}, {} lost\n", counted(locks.size(), table.is_in_kernel ? "kernel lock" : "lock"),
      has_counts ? counted(sum.count, "acquisition") + ", " : "", counted(sum.contended, "wait"), table.lost);
}

bool is_plain_lock_probe(const trace::ProbeTotals& totals) {
  return totals.probe == 1 && totals.skipped.empty() &&
         std::ranges::count(totals.sites, trace::Method::trap, &trace::Site::method) == 0;
}

}  // namespace weft::outputs

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "features/locks/lock_report.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/table_text.h"

namespace weft::locks {
namespace {

using outputs::counted;
using outputs::escape_for_terminal;
using outputs::kMostRowsInText;
using trace::Row;
using trace::Table;

constexpr size_t kSitesOfLockInText = 5;  // if not all rows fit
// More locks than this, with no name and no waiting, are one row of text for their site.
constexpr size_t kMostNamelessLocks = 3;

// A table from a file can lack the columns that the view counts on.
std::vector<const Table*> whole_tables(const trace::TableList& tables, std::string_view name,
                                       LockColumn last) {
  std::vector<const Table*> found = tables_named(tables, name);
  std::erase_if(found, [&](const Table* it) { return it->columns.size() <= last; });
  return found;
}

std::string site_text(const Table& table, const Row& row) {
  const trace::Symbol* site = table.symbol_in(row[kSite]);
  if (site == nullptr) return "(not seen)";
  return row[kOffset].is_empty() ? outputs::frame_text(*site)
                                 : fmt::format("{}+{:#x}", site->functions.front(), row[kOffset].count());
}

std::vector<Row> with_nameless_locks_folded(const Table& table) {
  std::set<LockIdentity> contended;
  for (const Row& row : table.rows) {
    if (row[kContended].count() != 0) contended.insert(lock_in(row));
  }
  std::vector<Row> rows;
  std::map<std::tuple<uint64_t, const trace::Symbol*, std::string_view>, std::vector<const Row*>> nameless;
  for (const Row& row : table.rows) {
    // Such a row is there only for a wait that has not ended.
    if (std::ranges::all_of(std::array{kCount, kHolds, kContended, kBlocked, kFailedTries},
                            [&](LockColumn it) { return row[it].count() == 0; }))
      continue;
    if (row[kSymbol].text().empty() && !contended.contains(lock_in(row))) {
      nameless[{row[kPid].count(), table.symbol_in(row[kSite]), row[kKind].text()}].push_back(&row);
    } else {
      rows.push_back(row);
    }
  }
  for (uint64_t folded = 0; const auto& [site, group] : nameless) {
    const bool folds = group.size() > kMostNamelessLocks;
    for (const Row* row : group)
      folds&& row != group.front() ? table.merge(rows.back(), *row) : rows.push_back(*row);
    if (!folds) continue;
    std::vector<trace::Cell>& cells = rows.back().cells;
    cells[kName] = "(" + counted(group.size(), "lock") + ")";
    cells[kAddress] = folded++;
    if (!cells[kHold].is_empty())
      cells[kMeanHold] = cells[kHold].count() / std::max<uint64_t>(cells[kHolds].count(), 1);
  }
  rank(rows);
  return rows;
}

void append_locks(std::string& out, const Table& table, size_t most) {
  std::vector<Row> rows = with_nameless_locks_folded(table);
  const bool has_processes = std::ranges::any_of(
      rows, [&](const Row& row) { return row[kPid].count() != rows.front()[kPid].count(); });
  Table shown{.columns = table.columns};
  std::map<LockIdentity, size_t> sites;
  for (Row& row : rows) {
    if (shown.rows.size() == most) break;
    if (rows.size() > most && ++sites[lock_in(row)] > kSitesOfLockInText) continue;
    std::string site = site_text(table, row);
    if (const uint64_t tries = row[kFailedTries].count()) site += fmt::format(", {} tried in vain", tries);
    if (const uint64_t timeouts = row[kTimeouts].count()) site += fmt::format(", {} timed out", timeouts);
    row.cells[kSite] = site;
    if (has_processes) row.cells[kName] = fmt::format("{} in {}", row[kName].text(), row[kPid].count());
    shown.rows.push_back(std::move(row));
  }
  shown.stacks = table.stacks;
  outputs::append_table_rows(out, shown, most);
  outputs::append_table_end(out, shown, rows.size() - shown.rows.size());
}

void append_open_locks(std::string& out, const Table& table, size_t most) {
  outputs::TextRows lines = {{"THREAD", "FOR", "STILL", "LOCK", "KIND", "SITE"}};
  for (const Row& row : std::span(table.rows).first(std::min(table.rows.size(), most))) {
    lines.push_back({std::to_string(row[kThread].count()), outputs::duration_or_dash(row[kOpenFor].count()),
                     row[kState].text() == "waits" ? "waits for" : "holds",
                     escape_for_terminal(row[kName].text()), escape_for_terminal(row[kKind].text()),
                     escape_for_terminal(site_text(table, row))});
  }
  outputs::append_columns(out, lines, 2);
  outputs::append_table_end(out, table, table.rows.size() + 1 - lines.size());
}

// A stack is the lock, as if its site had called it.
Table as_stacks(const Table& locks) {
  constexpr std::array<std::pair<const char*, LockColumn>, 5> kMeasures = {{{"wait", kWait},
                                                                            {"hold", kHold},
                                                                            {"blocking", kBlockedTime},
                                                                            {"count", kCount},
                                                                            {"contended", kContended}}};
  const auto stacks = std::make_shared<trace::Stacks>();
  Table table{.columns = {{"", trace::ColumnType::stack, trace::Role::key}},
              .stacks = stacks,
              .main_measure = "wait"};
  for (const auto& [name, column] : kMeasures)
    table.columns.push_back({.type = locks.columns[column].type, .role = trace::Role::sum, .measure = name});
  std::map<const trace::Symbol*, uint32_t> sites;
  for (const Row& row : locks.rows) {
    const trace::Symbol* symbol = locks.symbol_in(row[kSite]);
    const auto [site, is_new] = sites.try_emplace(symbol);
    if (is_new)
      site->second = stacks->add(symbol != nullptr ? *symbol : trace::Symbol{.functions = {"[unknown]"}});
    const uint32_t lock = stacks->add({.address = RuntimeAddress(row[kAddress].count()),
                                       .functions = {row[kName].text()},
                                       .module = "[locks]"});
    table.rows.push_back({{stacks->intern({{lock, site->second}})}});
    for (const auto& [name, column] : kMeasures) table.rows.back().cells.push_back(row[column]);
  }
  return table;
}

class LocksView final : public outputs::View {
 public:
  void derive(trace::TableList& tables, outputs::Uses uses) override {
    if (!uses.stacks) return;
    for (const Table* locks : whole_tables(tables, "lock", kHolds)) add_table(tables, as_stacks(*locks));
  }

  void append_tables(std::string& out, const trace::TableList& tables) const override {
    for (const Table* locks : whole_tables(tables, "lock", kHolds))
      append_locks(out, *locks, most_rows(kMostRowsInText));
    for (const Table* open : whole_tables(tables, "open_lock", kState)) {
      if (!open->rows.empty()) append_open_locks(out += '\n', *open, most_rows(kMostRowsInText));
    }
  }

  void append_closing(std::string& out, const trace::TableList& tables) const override {
    for (const Table* table : tables_named(tables, "locks")) {
      for (const Row& row : table->rows) {
        const bool is_in_kernel = row[kIsInKernel].is_true();
        const uint64_t acquisitions = row[kAcquisitions].count();
        out += fmt::format(
            "weft: {}, {}{}, {} lost\n", counted(row[kLocks].count(), is_in_kernel ? "kernel lock" : "lock"),
            !is_in_kernel || acquisitions != 0 ? counted(acquisitions, "acquisition") + ", " : "",
            counted(row[kWaits].count(), "wait"), row[kLost].count());
      }
    }
  }

  // The probe on the lock functions gets a line only if there is something to tell of its sites.
  [[nodiscard]] outputs::ProbeLine line_for(const trace::Probe& /*probe*/,
                                            const trace::ProbeTotals& totals) const override {
    const bool is_plain = totals.probe == 1 && totals.skipped.empty() &&
                          std::ranges::count(totals.sites, trace::Method::trap, &trace::Site::method) == 0;
    return is_plain ? outputs::ProbeLine::none : outputs::ProbeLine::whole;
  }
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<LocksView>(); }

}  // namespace weft::locks

#include "outputs/lock_metrics.h"

#include <fmt/format.h>

#include <tuple>

#include "analysis/lock_order.h"

namespace weft::outputs {
namespace {

constexpr size_t kMostLockSeries = 10'000;

constexpr MetricFamily kLockCount{"weft_lock_acquisitions_total", "counter", "Acquisitions of a lock."};
constexpr MetricFamily kLockHold{"weft_lock_hold_seconds_total", "counter",
                                 "Time for which a lock was held."};
constexpr MetricFamily kLockWaits{"weft_lock_waits_total", "counter", "Calls that had to wait for a lock."};
constexpr MetricFamily kLockWait{"weft_lock_wait_seconds_total", "counter", "Time spent waiting for a lock."};
constexpr MetricFamily kLockBlocked{"weft_lock_blocked_others_total", "counter",
                                    "Waits that a holder caused."};
constexpr MetricFamily kLockRowsLeftOut{"weft_lock_rows_left_out", "gauge",
                                        "Rows of locks that this file lacks."};

std::string lock_seconds(uint64_t nanoseconds) {
  return fmt::format("{}", static_cast<double>(nanoseconds) / 1e9);
}

}  // namespace

void add_lock_metrics(MetricPage& page, const MetricLabels& labels, const trace::LockTable& table) {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, trace::LockTotals> series;
  size_t left_out = 0;
  for (const trace::LockTotals* row : analysis::rank_locks(table.rows)) {
    const std::vector<std::string>& functions = table.sites[row->site].functions;
    const decltype(series)::key_type key{row->name, row->kind,
                                         functions.empty() ? std::string_view() : functions.front()};
    if (series.size() == kMostLockSeries && !series.contains(key)) {
      left_out++;
    } else if (const auto [known, is_new] = series.try_emplace(key, *row); !is_new) {
      analysis::add_lock_totals(known->second, *row);
    }
  }
  if (left_out != 0) page.add(kLockRowsLeftOut, labels, std::to_string(left_out));
  for (const auto& [key, sum] : series) {
    const auto [name, kind, site] = key;
    const MetricLabels of_lock = labels.with("lock", name).with("kind", kind).with("site", site);
    page.add(kLockWaits, of_lock, std::to_string(sum.contended));
    page.add(kLockWait, of_lock, lock_seconds(sum.wait_total_ns));
    if (!sum.has_holds) continue;
    page.add(kLockCount, of_lock, std::to_string(sum.count));
    page.add(kLockHold, of_lock, lock_seconds(sum.hold_total_ns));
    page.add(kLockBlocked, of_lock, std::to_string(sum.blocked_others));
  }
}

}  // namespace weft::outputs

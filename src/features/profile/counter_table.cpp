#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "features/profile/totals.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::profiling {
namespace {

enum CounterColumn : uint8_t {
  kEvent,
  kValue,
  kUnit,
  kRaw,
  kEnabled,
  kRunning,
  kElapsed,
  kUserOnly,
  kMissing,
  kCoresLeftOut,
  kRatio,
  kRatioUnit
};

struct CounterRatio {
  double value = 0;
  std::string_view unit;
};

struct RatioRule {
  std::string_view event;  // empty for any
  std::string_view per;
  double factor = 1;
  std::string_view unit;
};

// The first that applies is used.
constexpr std::array<RatioRule, 9> kRatioRules = {{
    {"instructions", "cycles", 1, "per cycle"},
    {"branch-misses", "branches", 100, "% of branches"},
    {"cache-misses", "cache-references", 100, "% of cache references"},
    {"stalled-cycles-frontend", "cycles", 100, "% of cycles"},
    {"stalled-cycles-backend", "cycles", 100, "% of cycles"},
    {"cycles", "task-clock", 1, "GHz"},
    {"cycles", "cpu-clock", 1, "GHz"},
    {"", "task-clock", 1e9, "per CPU second"},
    {"", "cpu-clock", 1e9, "per CPU second"},
}};

// Scaled up if the event had a counter for only part of the time. Nothing if it never had one.
std::optional<uint64_t> estimated_count(const Counter& counter) {
  if (!counter.missing.empty()) return std::nullopt;
  if (counter.running_ns >= counter.enabled_ns) return counter.count;
  if (counter.running_ns == 0) return std::nullopt;
  return static_cast<uint64_t>(std::min<analysis::Uint128>(
      analysis::Uint128{counter.count} * counter.enabled_ns / counter.running_ns, UINT64_MAX));
}

std::optional<CounterRatio> ratio_of(const Counter& counter, std::span<const Counter> all) {
  const std::optional<uint64_t> count = estimated_count(counter);
  const auto divided_by = [&](uint64_t divisor, double factor,
                              std::string_view unit) -> std::optional<CounterRatio> {
    if (divisor == 0) return std::nullopt;
    return CounterRatio{static_cast<double>(*count) / static_cast<double>(divisor) * factor, unit};
  };
  if (!count) return std::nullopt;
  if (counter.is_duration) return divided_by(counter.elapsed_ns, 1, "CPUs");
  for (const RatioRule& rule : kRatioRules) {
    if (!rule.event.empty() && rule.event != counter.generic_name) continue;
    for (const Counter& other : all) {
      if (other.generic_name != rule.per ||
          (!other.is_duration && other.is_user_only != counter.is_user_only))
        continue;
      if (const auto ratio = divided_by(estimated_count(other).value_or(0), rule.factor, rule.unit))
        return ratio;
    }
  }
  return std::nullopt;
}

std::string in_groups_of_three(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counter_value(const trace::Row& row) {
  if (row[kValue].is_empty()) return row[kMissing].is_empty() ? "not counted" : row[kMissing].text();
  return row[kUnit].text() == "ns" ? outputs::duration_text(row[kValue].count())
                                   : in_groups_of_three(row[kValue].count());
}

std::string counter_remarks(const trace::Row& row) {
  std::vector<std::string> remarks;
  if (const double* ratio = row[kRatio].get<double>(); ratio != nullptr && *ratio >= 0) {
    const std::string& unit = row[kRatioUnit].text();
    remarks.push_back((*ratio < 1000 ? fmt::format("{:.2f}", *ratio)
                                     : in_groups_of_three(static_cast<uint64_t>(std::min(*ratio, 1e18)))) +
                      (unit.starts_with('%') ? "" : " ") + unit);
  }
  if (row[kRunning].count() != 0 && row[kRunning].count() < row[kEnabled].count())
    remarks.push_back(fmt::format("scaled from {:.1f}% of the time",
                                  100 * row[kRunning].number() / row[kEnabled].number()));
  if (row[kUserOnly].is_true() && row[kUnit].text() != "ns") remarks.emplace_back("user mode only");
  if (const auto* all = row[kCoresLeftOut].get<trace::Names>()) {
    for (const std::string& cores : *all) remarks.push_back("not on " + cores);
  }
  return fmt::to_string(fmt::join(remarks, "; "));
}

}  // namespace

trace::Table counter_table(std::span<const Counter> counters) {
  using enum trace::ColumnType;
  using trace::Cell;
  using trace::Role;
  const auto if_known = [](const char* name) {
    return trace::Column{.name = name, .in_json = trace::InJson::if_known};
  };
  trace::Table table{
      "counter",
      "Counters",
      {{"event", plain, Role::key, "", "event"},
       {.name = "value", .type = count, .role = Role::sum, .measure = "value"},
       {"unit"},
       {"raw", count},
       {"enabled_ns", duration},
       {"running_ns", duration},
       {"elapsed_ns", duration},
       {"user_only"},
       if_known("missing"),
       if_known("cores_left_out"),
       if_known("ratio"),
       if_known("ratio_unit"),
       {"", count, Role::sum, "", "weft_perf_events_total", "Occurrences of a perf event."},
       {"", duration, Role::sum, "", "weft_perf_seconds_total", "The time on a perf event's clock."}}};
  for (const Counter& it : counters) {
    const Cell value = estimated_count(it);
    const std::optional<CounterRatio> ratio = ratio_of(it, counters);
    table.rows.push_back(
        {{it.event, value, it.is_duration ? "ns" : "events", it.count, it.enabled_ns, it.running_ns,
          it.elapsed_ns, it.is_user_only, it.missing.empty() ? Cell() : it.missing,
          it.cores_left_out.empty() ? Cell() : it.cores_left_out, ratio ? ratio->value : Cell(),
          ratio ? ratio->unit : Cell(), it.is_duration ? Cell() : value, it.is_duration ? value : Cell()}});
  }
  return table;
}

void append_counter_text(std::string& out, const trace::Table& table) {
  if (table.rows.empty()) return;
  size_t width = 0;
  for (const trace::Row& row : table.rows) width = std::max(width, row[kEvent].text().size());
  for (const trace::Row& row : table.rows) {
    const std::string line =
        fmt::format("{:>18}  {:{}}  {}", counter_value(row), row[kEvent].text(), width, counter_remarks(row));
    out += outputs::escape_for_terminal(line.substr(0, line.find_last_not_of(' ') + 1)) + '\n';
  }
  out += fmt::format("{:>18}  elapsed\n", outputs::duration_text(table.rows.front()[kElapsed].count()));
}

}  // namespace weft::profiling

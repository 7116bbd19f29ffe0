#include "analysis/counter_ratios.h"

#include <algorithm>
#include <array>

#include "analysis/field_value.h"

namespace weft::analysis {
namespace {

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

}  // namespace

std::optional<uint64_t> estimated_count(const trace::Counter& counter) {
  if (!counter.missing.empty()) return std::nullopt;
  if (counter.running_ns >= counter.enabled_ns) return counter.count;
  if (counter.running_ns == 0) return std::nullopt;
  return static_cast<uint64_t>(
      std::min<Uint128>(Uint128{counter.count} * counter.enabled_ns / counter.running_ns, UINT64_MAX));
}

std::optional<CounterRatio> ratio_of(const trace::Counter& counter, std::span<const trace::Counter> all) {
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
    for (const trace::Counter& other : all) {
      if (other.generic_name != rule.per ||
          (!other.is_duration && other.is_user_only != counter.is_user_only))
        continue;
      if (const auto ratio = divided_by(estimated_count(other).value_or(0), rule.factor, rule.unit))
        return ratio;
    }
  }
  return std::nullopt;
}

}  // namespace weft::analysis

#include <fmt/format.h>

#include "features/profile/totals.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "trace/field_reader.h"

namespace weft::profiling {

// The messages of format 1.
void describe(auto& field, SamplingTotals& it) {
  trace::describe_in_order(field, it.event, it.frequency, it.period, it.by_ptrace, it.has_kernel, it.taken,
                           it.lost, it.unresolved, it.cut_too_deep, it.cut_no_rule, it.unsampled_ns,
                           it.threads_ended);
}
void describe(auto& field, Counter& it) {
  trace::describe_in_order(field, it.event, it.generic_name, it.is_duration, it.is_user_only, it.missing,
                           it.count, it.enabled_ns, it.running_ns, it.elapsed_ns, it.cores_left_out);
}

namespace {

using outputs::counted;

enum SamplingColumn : uint8_t {
  kSampledEvent,
  kFrequency,
  kPeriod,
  kMethod,
  kHasKernel,
  kTaken,
  kLost,
  kUnresolved,
  kCut,
  kTooDeep,
  kUnsampled,
  kThreadsEnded
};

// Says nothing of less than the samples' own scatter.
void append_unsampled(std::string& out, const trace::Row& row) {
  constexpr uint64_t kLeastSamples = 5;
  const uint64_t period =
      row[kFrequency].count() != 0 ? outputs::kNsPerSecond / row[kFrequency].count() : row[kPeriod].count();
  const bool is_measured = !row[kUnsampled].is_empty();
  const uint64_t samples =
      is_measured ? row[kUnsampled].count() / std::max<uint64_t>(period, 1) : row[kThreadsEnded].count();
  if (samples < std::max(kLeastSamples, row[kTaken].count() / 20)) return;
  out += is_measured
             ? fmt::format("weft:   {} of CPU time, or {}, went unsampled",
                           outputs::duration_text(row[kUnsampled].count()), counted(samples, "sample"))
             : fmt::format("weft:   up to about {} went untaken", counted(samples, "sample"));
  out += ", as when threads end between two samples: sample more often\n";
}

}  // namespace

trace::Table sampling_table(const SamplingTotals& totals) {
  using enum trace::ColumnType;
  using trace::Cell;
  using trace::Role;
  const bool has_frequency = totals.frequency != 0;
  return {.name = "samples",
          .columns = {{"event", plain, Role::key, "", "event"},
                      {.name = "frequency", .in_json = trace::InJson::if_known},
                      {.name = "period", .in_json = trace::InJson::if_known},
                      {"method"},
                      {"kernel"},
                      {"taken", count, Role::sum, "", "weft_samples_total", "Samples that were taken."},
                      {"lost", count, Role::sum, "", "weft_samples_lost_total", "Samples that were lost."},
                      {"unresolved", count},
                      {"cut", count},
                      {"too_deep", count},
                      {"unsampled_ns", duration, Role::sum, "", "weft_unsampled_seconds_total",
                       "CPU time that is in no sample."},
                      {"threads_ended", count}},
          .rows = {{{totals.event, has_frequency ? totals.frequency : Cell(),
                     has_frequency ? Cell() : totals.period, totals.by_ptrace ? "ptrace" : "perf",
                     totals.has_kernel, totals.taken, totals.lost, totals.unresolved,
                     totals.cut_too_deep + totals.cut_no_rule, totals.cut_too_deep, totals.unsampled_ns,
                     totals.threads_ended}}},
          .is_closing = true};
}

void append_sampling_text(std::string& out, const trace::Row& row) {
  out += fmt::format("weft: {}: {} taken, {} lost, {} unresolved, {} cut\n",
                     outputs::escape_for_terminal(row[kSampledEvent].text()),
                     counted(row[kTaken].count(), "sample"), row[kLost].count(), row[kUnresolved].count(),
                     counted(row[kCut].count(), "stack"));
  const auto explain = [&](uint64_t count, std::string_view what) {
    if (count != 0) out += fmt::format("weft:   {} {}\n", count, what);
  };
  explain(row[kLost].count(), row[kMethod].text() == "ptrace"
                                  ? "lost, since their threads were not running when weft looked"
                                  : "lost to a full buffer: raise --buffer, or sample less often");
  explain(row[kUnresolved].count(), "in code without symbols: install its debug information");
  explain(row[kTooDeep].count(), "cut, being deeper than 63K or 506 frames");
  explain(row[kCut].count() - row[kTooDeep].count(),
          "cut where unwind information or the stack itself was missing");
  append_unsampled(out, row);
}

std::optional<trace::TableList> upgrade(std::string_view subcommand, std::span<const trace::OldTotals> old) {
  trace::TableList tables;
  if (subcommand == "profile") {
    const std::optional<SamplingTotals> totals = trace::read_old_totals<SamplingTotals>(old.back());
    if (!totals) return std::nullopt;
    add_table(tables, sampling_table(*totals));
    return tables;
  }
  std::vector<Counter> counters;
  for (const trace::OldTotals& message : old) {
    const std::optional<Counter> counter = trace::read_old_totals<Counter>(message);
    if (!counter) return std::nullopt;
    counters.push_back(*counter);
  }
  add_table(tables, counter_table(counters));
  return tables;
}

}  // namespace weft::profiling

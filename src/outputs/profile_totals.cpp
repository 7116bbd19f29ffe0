#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "analysis/counter_ratios.h"
#include "outputs/escape.h"
#include "outputs/profile_lines.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

std::string in_groups_of_three(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counter_value(const trace::Counter& counter) {
  const std::optional<uint64_t> count = analysis::estimated_count(counter);
  if (!count) return counter.missing.empty() ? "not counted" : escape_for_terminal(counter.missing);
  if (!counter.is_duration) return in_groups_of_three(*count);
  std::string text;
  append_duration(text, *count);
  return text;
}

std::string counter_remarks(const trace::Counter& counter, std::span<const trace::Counter> all) {
  std::vector<std::string> remarks;
  if (const auto ratio = analysis::ratio_of(counter, all)) {
    const std::string number = ratio->value < 1000
                                   ? fmt::format("{:.2f}", ratio->value)
                                   : in_groups_of_three(static_cast<uint64_t>(std::min(ratio->value, 1e18)));
    remarks.push_back(fmt::format("{}{}{}", number, ratio->unit.starts_with('%') ? "" : " ", ratio->unit));
  }
  if (counter.running_ns != 0 && counter.running_ns < counter.enabled_ns) {
    remarks.push_back(
        fmt::format("scaled from {:.1f}% of the time",
                    100 * static_cast<double>(counter.running_ns) / static_cast<double>(counter.enabled_ns)));
  }
  if (counter.is_user_only && !counter.is_duration) remarks.emplace_back("user mode only");
  for (const std::string& cores : counter.cores_left_out)
    remarks.push_back("not on " + escape_for_terminal(cores));
  return fmt::format("{}", fmt::join(remarks, "; "));
}

void append_counter_json(std::string& out, const trace::Counter& counter,
                         std::span<const trace::Counter> all) {
  const std::optional<uint64_t> count = analysis::estimated_count(counter);
  out += fmt::format(
      R"({{"type":"counter","event":{},"value":{},"unit":"{}","raw":{},"enabled_ns":{},"running_ns":{},)"
      R"("elapsed_ns":{},"user_only":{})",
      json_string(counter.event), count ? std::to_string(*count) : "null",
      counter.is_duration ? "ns" : "events", counter.count, counter.enabled_ns, counter.running_ns,
      counter.elapsed_ns, counter.is_user_only);
  if (!counter.missing.empty()) out += R"(,"missing":)" + json_string(counter.missing);
  if (!counter.cores_left_out.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(counter.cores_left_out, std::back_inserter(names), json_string);
    out += fmt::format(R"(,"cores_left_out":[{}])", fmt::join(names, ","));
  }
  if (const auto ratio = analysis::ratio_of(counter, all))
    out += fmt::format(R"(,"ratio":{},"ratio_unit":"{}")", ratio->value, ratio->unit);
  out += "}\n";
}

// Says nothing of less than the samples' own scatter.
void append_unsampled(std::string& out, const trace::SamplingTotals& totals) {
  constexpr uint64_t kLeastSamples = 5;
  const uint64_t period = totals.frequency != 0 ? 1'000'000'000 / totals.frequency : totals.period;
  const uint64_t samples =
      totals.unsampled_ns ? *totals.unsampled_ns / std::max<uint64_t>(period, 1) : totals.threads_ended;
  if (samples < std::max(kLeastSamples, totals.taken / 20)) return;
  out += "weft:   ";
  if (totals.unsampled_ns) {
    append_duration(out, *totals.unsampled_ns);
    out += fmt::format(" of CPU time, or {}, went unsampled", counted(samples, "sample"));
  } else {
    out += fmt::format("up to about {} went untaken", counted(samples, "sample"));
  }
  out += ", as when threads end between two samples: sample more often\n";
}

}  // namespace

void append_counters(std::string& out, std::span<const trace::Counter> counters, Format format) {
  if (format == Format::json) {
    for (const trace::Counter& counter : counters) append_counter_json(out, counter, counters);
    return;
  }
  if (counters.empty()) return;
  size_t width = 0;
  for (const trace::Counter& counter : counters) width = std::max(width, counter.event.size());
  for (const trace::Counter& counter : counters) {
    const std::string line =
        fmt::format("{:>18}  {:{}}  {}", counter_value(counter), escape_for_terminal(counter.event), width,
                    counter_remarks(counter, counters));
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  std::string elapsed;
  append_duration(elapsed, counters.front().elapsed_ns);
  out += fmt::format("{:>18}  elapsed\n", elapsed);
}

void append_sampling_outcome(std::string& out, const trace::SamplingTotals& totals, Format format) {
  const uint64_t cut = totals.cut_too_deep + totals.cut_no_rule;
  if (format == Format::json) {
    out += fmt::format(
        R"({{"type":"samples","event":{},"{}":{},"method":"{}","kernel":{},"taken":{},"lost":{},)"
        R"("unresolved":{},"cut":{},"too_deep":{},"unsampled_ns":{},"threads_ended":{}}})",
        json_string(totals.event), totals.frequency != 0 ? "frequency" : "period",
        totals.frequency != 0 ? totals.frequency : totals.period, totals.by_ptrace ? "ptrace" : "perf",
        totals.has_kernel, totals.taken, totals.lost, totals.unresolved, cut, totals.cut_too_deep,
        totals.unsampled_ns ? std::to_string(*totals.unsampled_ns) : "null", totals.threads_ended);
    out += '\n';
    return;
  }
  out +=
      fmt::format("weft: {}: {} taken, {} lost, {} unresolved, {} cut\n", escape_for_terminal(totals.event),
                  counted(totals.taken, "sample"), totals.lost, totals.unresolved, counted(cut, "stack"));
  const auto explain = [&](uint64_t count, std::string_view what) {
    if (count != 0) out += fmt::format("weft:   {} {}\n", count, what);
  };
  explain(totals.lost, totals.by_ptrace ? "lost, since their threads were not running when weft looked"
                                        : "lost to a full buffer: raise --buffer, or sample less often");
  explain(totals.unresolved, "in code without symbols: install its debug information");
  explain(totals.cut_too_deep, "cut, being deeper than 63K or 506 frames");
  explain(totals.cut_no_rule, "cut where unwind information or the stack itself was missing");
  append_unsampled(out, totals);
}

}  // namespace weft::outputs

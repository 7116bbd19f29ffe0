#include "commands/ctl_answers.h"

#include <fmt/format.h>

#include <algorithm>

#include "commands/messages.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/style.h"

namespace weft::cli {
namespace {

using outputs::counted;
using outputs::escape_for_terminal;
using outputs::json_string;
using recording::Answer;
using recording::ProbeStatus;
using recording::Verb;

uint64_t lost_of(const trace::KernelTotals& totals) { return totals.lost_ring_full + totals.lost_table_full; }

std::string mask_as_text(const Answer& answer) {
  const auto list = [](const std::vector<std::string>& names) {
    return names.empty() ? "none" : escape_for_terminal(fmt::format("{}", fmt::join(names, ", ")));
  };
  return fmt::format("kernel categories: {}\nstatic categories: {}\n", list(answer.kernel_categories),
                     list(answer.static_categories));
}

std::string status_as_text(const Answer& answer) {
  std::string text =
      fmt::format("weft {} (process {}) has been tracing {} for {:.1f} s{}\n", answer.subcommand,
                  answer.weft_pid, answer.pid != 0 ? fmt::format("process {}", answer.pid) : "all processes",
                  static_cast<double>(answer.elapsed_ns) / 1e9, answer.is_paused ? ", and is paused" : "");
  text += mask_as_text(answer);
  constexpr std::string_view kProbeRow = "{:>4}  {:7}  {:>6}  {:>12}  {:>12}  {:>8}  {:>8}  {}\n";
  if (!answer.probes.empty())
    text += '\n' +
            fmt::format(kProbeRow, "ID", "STATE", "SITES", "EVENTS", "AGGREGATED", "LOST", "FAULTS", "PROBE");
  for (const auto& [probe, totals, is_removed, hits] : answer.probes) {
    text += fmt::format(kProbeRow, probe.id, is_removed ? "removed" : "on", totals.sites.size(),
                        totals.events, hits ? std::to_string(*hits) : "-", totals.lost(), totals.faults,
                        escape_for_terminal(probe.text));
  }
  constexpr std::string_view kKernelRow = "{:21}  {:>12}  {:>8}\n";
  if (!answer.kernel.empty()) text += '\n' + fmt::format(kKernelRow, "KERNEL", "EVENTS", "LOST");
  for (const trace::KernelTotals& totals : answer.kernel)
    text += fmt::format(kKernelRow, escape_for_terminal(totals.category), totals.events, lost_of(totals));
  return text;
}

std::string added_as_text(const ProbeStatus& added) {
  const size_t skipped = added.totals.skipped.size();
  const auto traps = std::ranges::count(added.totals.sites, trace::Method::trap, &trace::Site::method);
  return fmt::format("added probe {}, {}: {}{}{}\n", added.probe.id,
                     escape_for_terminal(added.probe.location), counted(added.totals.sites.size(), "site"),
                     traps != 0 ? fmt::format(", {} by a trap (about 20 us a hit)", traps) : "",
                     skipped != 0 ? fmt::format(", {} skipped", skipped) : "");
}

std::string answer_as_text(const Answer& answer) {
  switch (answer.verb) {
    case Verb::status:
      return status_as_text(answer);
    case Verb::add:
      return added_as_text(answer.probes.front());
    case Verb::remove:
      return fmt::format("removed probe {}, {}\n", answer.probes.front().probe.id,
                         escape_for_terminal(answer.probes.front().probe.location));
    case Verb::mask:
      return mask_as_text(answer);
    case Verb::pause:
      return "paused\n";
    case Verb::resume:
      return "resumed\n";
    case Verb::reset:
      return "reset the totals\n";
    case Verb::clear:
      return "cleared the history\n";
    case Verb::snapshot:
      return fmt::format("wrote {}\n", escape_for_terminal(answer.path));
  }
  return "";
}

std::string mask_as_json(const Answer& answer) {
  const auto list = [](std::vector<std::string> names) {
    for (std::string& name : names) name = json_string(name);
    return fmt::format("[{}]", fmt::join(names, ","));
  };
  return fmt::format(R"("kernel":{},"static":{})", list(answer.kernel_categories),
                     list(answer.static_categories));
}

// The line that ends a recording, with more members.
std::string probes_as_json(const Answer& answer) {
  const std::unique_ptr<outputs::Style> style = outputs::make_json_style();
  std::string lines;
  for (const auto& [probe, totals, is_removed, hits] : answer.probes) {
    style->append_outcome(lines, {.location = probe.location, .totals = totals});
    lines.insert(lines.rfind('}'), fmt::format(R"(,"text":{},"removed":{},"aggregated":{})",
                                               json_string(probe.text), is_removed, hits.value_or(0)));
  }
  for (const trace::KernelTotals& totals : answer.kernel) style->append_kernel_outcome(lines, totals);
  return lines;
}

std::string answer_as_json(const Answer& answer) {
  const auto line = [](std::string_view type, const std::string& members = "") {
    return fmt::format("{{\"type\":\"{}\"{}{}}}\n", type, members.empty() ? "" : ",", members);
  };
  switch (answer.verb) {
    case Verb::status:
      return line("status",
                  fmt::format(R"("command":{},"pid":{},"weft_pid":{},"elapsed_ns":{},"paused":{},{})",
                              json_string(answer.subcommand), answer.pid, answer.weft_pid, answer.elapsed_ns,
                              answer.is_paused, mask_as_json(answer))) +
             probes_as_json(answer);
    case Verb::add:
      return probes_as_json(answer);
    case Verb::remove:
      return line("removed", fmt::format(R"("id":{},"probe":{})", answer.probes.front().probe.id,
                                         json_string(answer.probes.front().probe.location)));
    case Verb::mask:
      return line("mask", mask_as_json(answer));
    case Verb::pause:
      return line("paused");
    case Verb::resume:
      return line("resumed");
    case Verb::reset:
      return line("reset");
    case Verb::clear:
      return line("cleared");
    case Verb::snapshot:
      return line("snapshot", R"("path":)" + json_string(answer.path));
  }
  return "";
}

}  // namespace

recording::PrintedAnswer print_answer(const Answer& answer, bool json) {
  if (answer.failure)
    return {.has_failed = true, .notices = outputs::format_error(*answer.failure, format_for(json))};
  recording::PrintedAnswer printed{.results = json ? answer_as_json(answer) : answer_as_text(answer)};
  for (const Error& notice : answer.notices)
    printed.notices += outputs::format_error(notice, format_for(json), outputs::Severity::notice);
  return printed;
}

}  // namespace weft::cli

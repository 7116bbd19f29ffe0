#include "commands/ctl_answers.h"

#include <fmt/format.h>

#include <algorithm>

#include "commands/messages.h"
#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/table_json.h"

namespace weft::cli {
namespace {

using outputs::counted;
using outputs::escape_for_terminal;
using recording::Answer;
using recording::ProbeStatus;
using recording::Verb;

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
    text += fmt::format(kKernelRow, escape_for_terminal(totals.category), totals.events, totals.lost());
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

std::string answer_as_json(const Answer& answer) {
  constexpr std::array kTypes = {"status",  "",      "removed",  "mask",   "paused",
                                 "resumed", "reset", "snapshot", "cleared"};
  const Verb verb = answer.verb;
  outputs::JsonWriter json;
  std::string lines;
  if (verb != Verb::add) json.open_line(kTypes.at(static_cast<size_t>(verb)));
  if (verb == Verb::status) {
    json.member("command", answer.subcommand).member("pid", answer.pid).member("weft_pid", answer.weft_pid);
    json.member("elapsed_ns", answer.elapsed_ns).member("paused", answer.is_paused);
  }
  if (verb == Verb::status || verb == Verb::mask)
    json.member("kernel", answer.kernel_categories).member("static", answer.static_categories);
  if (verb == Verb::remove)
    json.member("id", answer.probes.front().probe.id).member("probe", answer.probes.front().probe.location);
  if (verb == Verb::snapshot) json.member("path", answer.path);
  if (verb != Verb::add) json.close_line(lines);
  if (verb != Verb::status && verb != Verb::add) return lines;
  // The lines that end a recording, with more members.
  for (const auto& [probe, totals, is_removed, hits] : answer.probes) {
    open_probe_line(json, {.location = probe.location, .totals = totals});
    json.member("text", probe.text)
        .member("removed", is_removed)
        .member("aggregated", hits.value_or(0))
        .close_line(lines);
  }
  for (const trace::KernelTotals& totals : answer.kernel) {
    open_category_line(json, totals);
    json.close_line(lines);
  }
  return lines;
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

// `weft doctor`: which commands work for this user on this machine, and what would let the others.
#include <fmt/format.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/messages.h"
#include "error/catalogue.h"
#include "export/escape.h"
#include "export/line_output.h"
#include "recipes/facilities.h"

namespace weft::cli {
namespace {

using recipes::Facility;

struct Verdict {
  std::string_view command;
  std::string_view status;  // yes, limited or no
  std::vector<std::string_view> limits;
  std::vector<recipes::Obstacle> obstacles;
};

struct Wish {
  const Facility& facility;
  std::string_view limit;  // what holds without it
};

Verdict verdict_on(std::string_view command, std::initializer_list<Facility> needs,
                   std::initializer_list<Wish> wishes = {}) {
  Verdict verdict{command, "no"};
  for (const Facility& need : needs) {
    if (need) verdict.obstacles.push_back(*need);
  }
  if (!verdict.obstacles.empty()) return verdict;
  for (const Wish& wish : wishes) {
    if (!wish.facility) continue;
    verdict.obstacles.push_back(*wish.facility);
    verdict.limits.push_back(wish.limit);
  }
  verdict.status = verdict.limits.empty() ? "yes" : "limited";
  return verdict;
}

Facility either(const Facility& first, const Facility& second) { return first ? second : first; }

std::vector<Verdict> verdicts_from(const recipes::Facilities& can) {
  // Without perf events at all, what else they lack is beside the point.
  const Facility in_kernel = can.perf_events ? Facility() : can.perf_events_in_kernel;
  const Facility counters = can.perf_events ? Facility() : can.hardware_counters;
  const Wish slow{can.bpf, "through ptrace, which is slow"};
  return {
      verdict_on("trace", {can.launching}),
      verdict_on("trace -p", {can.attaching}),
      verdict_on("trace -k sched,faults", {either(can.bpf, can.perf_events)}, {{can.bpf, "no wake-ups"}}),
      verdict_on("trace -k all", {can.bpf}),
      verdict_on("trace -a", {can.bpf}),
      verdict_on("trace -e tracepoint:", {can.bpf}),
      verdict_on("trace -e kernel:", {can.kernel_functions},
                 {{can.kprobes, "no offsets, and only functions with types"}}),
      verdict_on("syscalls", {either(can.bpf, can.launching)}, {slow}),
      verdict_on("why", {either(can.bpf, can.launching)}, {slow}),
      verdict_on("profile", {either(can.perf_events, can.launching)},
                 {{can.perf_events, "through ptrace"},
                  {in_kernel, "no kernel stacks"},
                  {counters, "by the CPU clock"}}),
      verdict_on("profile -a", {can.perf_events_of_all}, {{counters, "by the CPU clock"}}),
      verdict_on("stat", {can.perf_events},
                 {{in_kernel, "user mode only"}, {counters, "software events only"}}),
      verdict_on("calls", {can.launching}),
      verdict_on("calls --only kernel:", {can.kernel_functions}),
      verdict_on("locks", {can.launching}),
      verdict_on("locks --kernel", {can.bpf}, {{can.kernel_functions, "waits, but no hold times"}}),
      verdict_on("gdbserver", {can.launching}),
      verdict_on("gdbserver --kernel", {can.bpf, can.kernel_addresses, can.kprobes}),
  };
}

std::string verdict_as_json(const Verdict& verdict) {
  std::vector<std::string> reasons;
  for (const recipes::Obstacle& obstacle : verdict.obstacles) {
    std::string line = exporting::format_error(obstacle.reason, exporting::Format::json);
    line.resize(line.rfind('}'));
    reasons.push_back(
        line + ",\"fix\":" + (obstacle.fix.empty() ? "null" : exporting::json_string(obstacle.fix)) + "}");
  }
  return fmt::format(
      "{{\"type\":\"check\",\"command\":\"{}\",\"works\":\"{}\",\"limits\":\"{}\",\"reasons\":[{}]}}\n",
      verdict.command, verdict.status, fmt::join(verdict.limits, "; "), fmt::join(reasons, ","));
}

// Each reason is given once, under a number.
std::string verdicts_as_text(std::span<const Verdict> verdicts) {
  std::string table = fmt::format("{:<24}{:<9}{}\n", "COMMAND", "WORKS", "WHY");
  std::vector<std::string> notes;
  for (const Verdict& verdict : verdicts) {
    std::string why = fmt::format("{}", fmt::join(verdict.limits, "; "));
    for (const recipes::Obstacle& obstacle : verdict.obstacles) {
      std::string note = exporting::escape_for_terminal(message_of(obstacle.reason));
      if (!obstacle.fix.empty() && !note.ends_with(obstacle.fix))
        note += "\n    $ " + obstacle.fix + (obstacle.fix.ends_with("weft") ? " ..." : "");
      const auto number = std::ranges::find(notes, note) - notes.begin() + 1;
      if (number > std::ssize(notes)) notes.push_back(note);
      why += fmt::format("{}[{}]", why.empty() ? "" : " ", number);
    }
    table += fmt::format("{:<24}{:<{}}{}\n", verdict.command, verdict.status, why.empty() ? 1 : 9, why);
  }
  table += "\nreport, export, list, explain and ctl need no rights of their own.\n";
  for (size_t number = 1; const std::string& note : notes)
    table += fmt::format("\n[{}] {}\n", number++, note);
  return table;
}

Result<int> run_doctor(bool json) {
  const std::vector<Verdict> verdicts = verdicts_from(recipes::try_facilities());
  exporting::LineOutput output(STDOUT_FILENO);
  if (json) {
    for (const Verdict& verdict : verdicts) output.buffer() += verdict_as_json(verdict);
  } else {
    output.buffer() = verdicts_as_text(verdicts);
  }
  output.flush();
  WEFT_TRY(output.status());
  return 0;
}

}  // namespace

Command doctor_command() {
  const auto json = std::make_shared<bool>(false);
  return {"doctor",
          "Show what works for you on this machine, and how to get the rest",
          {{"--json", json.get(), "", "Print JSON Lines"}},
          [json] { return run_doctor(*json); }};
}

}  // namespace weft::cli

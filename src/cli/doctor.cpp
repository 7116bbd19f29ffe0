// `weft doctor`: which commands work for this user on this machine, and what would let the others.
#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "commands/messages.h"
#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/json_writer.h"
#include "outputs/line_output.h"

namespace weft::cli {
namespace {

std::vector<Verdict> verdicts_from(const Facilities& can) {
  std::vector<Verdict> verdicts = {
      verdict_on("trace", {can.launching}),
      verdict_on("trace -p", {can.attaching}),
      verdict_on("trace -k sched,faults", {either(can.recent_bpf, can.perf_events)},
                 {{can.recent_bpf, "no wake-ups"}}),
      verdict_on("trace -k all", {can.recent_bpf}),
      verdict_on("trace -a", {can.bpf}),
      verdict_on("trace -e tracepoint:", {can.bpf}),
      verdict_on("trace -e kernel:", {can.kernel_functions},
                 {{can.kprobes, "no offsets, and only functions with types"}})};
  for (const Feature& feature : all_features()) {
    if (feature.verdicts != nullptr) std::ranges::move(feature.verdicts(can), std::back_inserter(verdicts));
  }
  verdicts.push_back(verdict_on("gdbserver", {can.launching}));
  verdicts.push_back(verdict_on("gdbserver --kernel", {can.bpf, can.kernel_addresses, can.kprobes}));
  return verdicts;
}

std::string verdict_as_json(const Verdict& verdict) {
  outputs::JsonWriter json;
  json.open_line("check").member("command", verdict.command).member("works", verdict.status);
  json.member("limits", fmt::to_string(fmt::join(verdict.limits, "; ")));
  json.key("reasons").list(verdict.obstacles, [&](const Obstacle& obstacle) {
    open_error_line(json, obstacle.reason);
    json.key("fix").text_or_null(obstacle.fix);
    json.close_object();
  });
  std::string line;
  json.close_line(line);
  return line;
}

// Each reason is given once, under a number.
std::string verdicts_as_text(std::span<const Verdict> verdicts) {
  std::string table = fmt::format("{:<24}{:<9}{}\n", "COMMAND", "WORKS", "WHY");
  std::vector<std::string> notes;
  for (const Verdict& verdict : verdicts) {
    std::string why = fmt::format("{}", fmt::join(verdict.limits, "; "));
    for (const Obstacle& obstacle : verdict.obstacles) {
      std::string note = outputs::escape_for_terminal(message_of(obstacle.reason));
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
  const std::vector<Verdict> verdicts = verdicts_from(try_facilities());
  outputs::LineOutput output(STDOUT_FILENO);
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

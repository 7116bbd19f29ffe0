#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "base/names.h"
#include "base/replacement_file.h"
#include "cli/commands.h"
#include "commands/entry_flag.h"
#include "commands/messages.h"
#include "outputs/escape.h"
#include "process/proc_files.h"
#include "recording/control/client.h"

namespace weft::cli {
namespace {

constexpr size_t kLargestCopiedSnapshot = size_t{1} << 30;
using recording::Verb;

constexpr int kRefusedByRecording = 125;

constexpr const char* kCtlExamples = R"(Verbs:
  status             show the probes, the categories that are on, and the counts so far
  add PROBE          add a probe, and print its id; --entry any allows a trap where no jump fits
  remove ID          take a probe out; its totals stay
  mask CATEGORIES    switch just these kernel and static categories on; also +NAME, -NAME, all, none
  pause, resume      stop recording, and go on
  reset              empty the totals
  clear              forget the events that a flight recorder holds
  snapshot FILE      write a trace file of the totals so far; with --flight, of the latest events too

For example:
  weft ctl 4242 add 'handle:return { hist $duration }'
  weft ctl 4242 mask +sched,-net)";

struct VerbSyntax {
  std::string_view name;
  Verb verb;
  std::string_view argument;
};

constexpr std::array<VerbSyntax, 9> kVerbs = {{{"status", Verb::status},
                                               {"add", Verb::add, "PROBE"},
                                               {"remove", Verb::remove, "ID"},
                                               {"mask", Verb::mask, "CATEGORIES"},
                                               {"pause", Verb::pause},
                                               {"resume", Verb::resume},
                                               {"reset", Verb::reset},
                                               {"clear", Verb::clear},
                                               {"snapshot", Verb::snapshot, "FILE"}}};

struct CtlOptions {
  int pid = 0;
  std::vector<std::string> words;
  std::optional<std::string> entry;
  bool json = false;
};

Result<VerbSyntax> verb_of(std::span<const std::string> words) {
  const std::string name = words.empty() ? "" : words.front();
  const auto* found = std::ranges::find(kVerbs, name, &VerbSyntax::name);
  if (found == kVerbs.end()) {
    NearestNames nearest(name);
    for (const VerbSyntax& known : kVerbs) nearest.consider(std::string(known.name));
    return error("control.no_such_verb", {{"verb", name}, {"nearest", nearest.names()}});
  }
  const bool joins_words = found->verb == Verb::add || found->verb == Verb::mask;
  const size_t expected = found->argument.empty() ? 1 : 2;
  if (words.size() == expected || (joins_words && words.size() > expected)) return *found;
  const std::string usage = fmt::format("{}{}{}", name, expected == 2 ? " " : "", found->argument);
  return error("control.wrong_arguments", {{"usage", usage}});
}

Result<void> print_untrusted_lines(int stream, const std::string& text) {
  std::istringstream lines(text);
  std::string safe;
  for (std::string line; std::getline(lines, line);) safe += outputs::escape_for_terminal(line) + '\n';
  return write_all(stream, as_bytes(safe));
}

// It would go on writing to a file that has lost its name.
bool has_open(pid_t process, const std::string& path) {
  std::error_code ignored;
  const std::filesystem::directory_iterator files(weft::process::proc_path(process, "fd"), ignored);
  return std::any_of(begin(files), end(files),
                     [&](const auto& file) { return std::filesystem::equivalent(file, path, ignored); });
}

Result<recording::PrintedAnswer> ask_for_snapshot(const Descriptor& connection, const std::string& path,
                                                  bool json) {
  const ucred peer = recording::credentials_of_peer(connection.get()).value_or(ucred{});
  ReplacementFile file = WEFT_TRY(ReplacementFile::create(path));
  if (has_open(peer.pid, path)) return error("control.snapshot_onto_output", {{"path", path}});
  // Another user could keep the descriptor, and write to the file later.
  const Descriptor copy(peer.uid != geteuid() ? memfd_create("weft-snapshot", MFD_CLOEXEC) : -1);
  if (peer.uid != geteuid() && !copy) return system_error("memfd_create");
  recording::PrintedAnswer answer = WEFT_TRY(recording::ask_recording(connection, Verb::snapshot, json, path,
                                                                      copy ? copy.get() : file.descriptor()));
  if (answer.has_failed) return answer;
  if (copy)
    WEFT_TRY(file.write(
        as_bytes(WEFT_TRY(read_file(fmt::format("/proc/self/fd/{}", copy.get()), kLargestCopiedSnapshot)))));
  WEFT_TRY(file.sync());
  WEFT_TRY(file.commit());
  return answer;
}

// After the verb, options come as words.
Result<std::optional<patch::Entry>> take_entry(CtlOptions& options) {
  constexpr std::string_view kJoined = "--entry=";
  std::vector<std::string>& words = options.words;
  const auto flag = std::ranges::find_if(
      words, [&](const std::string& word) { return word == "--entry" || word.starts_with(kJoined); });
  if (flag != words.end()) {
    const bool has_next = *flag == "--entry" && flag + 1 != words.end();
    options.entry = has_next ? flag[1] : flag->substr(std::min(flag->size(), kJoined.size()));
    words.erase(flag, flag + (has_next ? 2 : 1));
  }
  if (!options.entry) return std::optional<patch::Entry>();
  const std::optional<patch::Entry> entry = entry_named(*options.entry);
  if (entry && !words.empty() && words.front() == "add") return entry;
  return error("control.wrong_arguments", {{"usage", "add [--entry jump|any|trap] PROBE"}});
}

Result<int> run_ctl(CtlOptions options) {
  options.json |= std::erase(options.words, "--json") != 0;
  std::erase(options.words, "--");
  const std::optional<patch::Entry> entry = WEFT_TRY(take_entry(options));
  const Verb verb = WEFT_TRY(verb_of(options.words)).verb;
  const std::string argument = fmt::format("{}", fmt::join(std::span(options.words).subspan(1), " "));
  const Descriptor connection = WEFT_TRY(recording::connect_to_recording(options.pid));
  const recording::PrintedAnswer answer =
      WEFT_TRY(verb == Verb::snapshot
                   ? ask_for_snapshot(connection, argument, options.json)
                   : recording::ask_recording(connection, verb, options.json, argument, std::nullopt, entry));
  std::ignore = print_untrusted_lines(STDERR_FILENO, answer.notices);
  WEFT_TRY(print_untrusted_lines(STDOUT_FILENO, answer.results));
  return answer.has_failed ? kRefusedByRecording : 0;
}

}  // namespace

Command ctl_command() {
  const auto options = std::make_shared<CtlOptions>();
  Command command{"ctl",
                  "Change a recording while it runs",
                  {{"PID", &options->pid, "", "The traced process, or the weft that traces it", {}, true},
                   {"VERB", &options->words, "", "What to do, with its argument", {}, true},
                   {"--entry",
                    &options->entry,
                    "HOW",
                    "For add: how the probe's sites may be entered",
                    {"jump", "any", "auto", "trap"}},
                   {"--json", &options->json, "", "Print JSON Lines"}},
                  [options] { return run_ctl(*options); }};
  command.examples = kCtlExamples;
  command.takes_dashed_arguments = true;
  return command;
}

}  // namespace weft::cli

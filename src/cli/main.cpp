#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "cli/list.h"
#include "cli/messages.h"
#include "cli/report.h"
#include "cli/syscalls.h"
#include "cli/trace.h"

namespace weft::cli {
namespace {

constexpr int kOwnFailure = 125;
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

constexpr const char* kTraceExamples = R"(A probe is LOCATION [if CONDITION] [{ ACTION; ... }]. For example:
  weft trace -p 4242 -e 'orders.c:88 if o->qty > 1000 { collect o->id, o->symbol, $stack }'
  weft trace -p 4242 -e 'libc!malloc { hist $arg0 by $caller }'
  weft trace -e 'handle:return if $duration > 5ms { collect $retval }' -- ./server)";

void add_recording_flags(CLI::App* command, RecordingFlags& options) {
  command->add_option("-p", options.pid, "Attach to this process")->type_name("PID");
  command->add_flag("-a", options.all_processes, "Watch every process, on the kernel side only");
  command->add_option("-o", options.output, "Write a trace file instead of printing")->type_name("FILE");
  command->add_option("--print-to", options.print_to, "Print results there, apart from the command's output")
      ->type_name("FILE");
  command->add_flag("--json", options.json, "Print JSON Lines");
  command->add_option("--duration", options.duration, "Detach after this long, such as 2s")
      ->type_name("TIME");
  command->add_option("--limit", options.limit, "Detach after exactly this many events")->type_name("N");
  command->add_option("--buffer", options.buffer, "Ring size per thread, 16K to 1G (default 16M)")
      ->type_name("SIZE");
  command->add_option("--on-full", options.on_full, "Count events as lost (default), or make the thread wait")
      ->check(CLI::IsMember({"drop", "wait"}));
  command->add_flag("--follow", options.follow, "Also trace child processes, across exec");
  command->add_option("COMMAND", options.command, "The command to run, with its arguments")->type_name("");
  command->positionals_at_end();
}

// `command` is what follows "--".
Result<void> take_command(RecordingFlags& flags, const std::vector<std::string>& command) {
  if (command.empty()) return {};
  if (!flags.command.empty()) return error("usage.stray_words", {{"words", flags.command}});
  flags.command = command;
  return {};
}

CLI::App* add_trace(CLI::App& weft, TraceOptions& options) {
  CLI::App* command = weft.add_subcommand("trace", "Probe a running process, or a command given after --");
  command->add_option("-e", options.probes, "A probe")->type_name("PROBE")->allow_extra_args(false);
  command->add_option("-f", options.probe_files, "Read probes from a file")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command
      ->add_option("-k", options.categories,
                   "Kernel events: sched,syscalls,faults,irq,timers,signals,locks,block or all")
      ->type_name("CATEGORIES")
      ->allow_extra_args(false);
  command
      ->add_option("--entry", options.entry,
                   "Enter user sites by a trap, or kernel functions by a kprobe, for comparison")
      ->check(CLI::IsMember({"auto", "trap", "kprobe"}));
  add_recording_flags(command, options.recording);
  command->footer(kTraceExamples);
  return command;
}

CLI::App* add_syscalls(CLI::App& weft, SyscallsOptions& options) {
  CLI::App* command = weft.add_subcommand("syscalls", "Show system calls, with totals per call and per file");
  recipes::SyscallFilters& filters = options.recipe.filters;
  const auto add_filter = [&](const char* name, std::vector<std::string>& list, const char* type,
                              const char* help) {
    command->add_option(name, list, help)->type_name(type)->allow_extra_args(false);
  };
  add_filter("-e,--call", filters.calls, "CALLS", "Only these calls or classes, such as openat,stat*");
  add_filter("--class", filters.classes, "CLASSES", "Only these of file, network, process, memory, signal");
  add_filter("--skip", filters.skipped, "CALLS", "Not these calls or classes");
  add_filter("--path", filters.paths, "PATH", "Only calls on this file, under this folder, or matching this");
  command->add_flag("--failed", filters.failed_only, "Only calls that fail");
  command->add_flag("--totals", options.recipe.totals_only, "Print only the totals");
  command->add_option("--bytes", options.recipe.buffer_bytes, "Show this much of each buffer (default 32)")
      ->type_name("N");
  command->add_flag("--ptrace", options.recipe.use_ptrace, "Use ptrace, which is slow, even where BPF works");
  add_recording_flags(command, options.recording);
  return command;
}

CLI::App* add_report(CLI::App& weft, ReportOptions& options) {
  CLI::App* command = weft.add_subcommand("report", "Print a trace file as its command would have");
  command->add_option("FILE", options.path, "A file written with -o")->required()->type_name("");
  command->add_flag("--json", options.json, "Print JSON Lines");
  return command;
}

void add_list(CLI::App& weft, ListOptions& options) {
  CLI::App* command = weft.add_subcommand("list", "Show what can be probed; for one location, its variables");
  command->add_option("BINARY", options.binary, "An executable or a library; left out with -p and --kernel")
      ->type_name("");
  command->add_option("PATTERN", options.pattern, "A wildcard, a source file, or a location")->type_name("");
  command->add_option("-p", options.pid, "Look in this process's modules")->type_name("PID");
  command->add_flag("--kernel", options.kernel, "Look in the running kernel and its modules");
  command->add_flag("--json", options.json, "Print JSON Lines");
}

Result<void> list(ListOptions options) {
  if ((options.pid != 0 || options.kernel) && options.pattern.empty())
    std::swap(options.binary, options.pattern);
  const std::array places = {!options.binary.empty(), options.pid != 0, options.kernel};
  if (std::ranges::count(places, true) != 1) return error("usage.nothing_to_list");
  return options.kernel ? run_kernel_list(options) : run_list(options);
}

// `command` is what follows "--": it is the target's, and no flag in it is weft's.
Result<int> run(std::vector<std::string> flags, const std::vector<std::string>& command) {
  CLI::App weft("Traces live Linux programs with no rebuild, restart or root.", "weft");
  weft.set_version_flag("--version", "weft " WEFT_VERSION);
  weft.require_subcommand(1);
  TraceOptions trace_options;
  SyscallsOptions syscalls_options;
  ReportOptions report_options;
  ListOptions list_options;
  const CLI::App* trace = add_trace(weft, trace_options);
  const CLI::App* syscalls = add_syscalls(weft, syscalls_options);
  const CLI::App* report = add_report(weft, report_options);
  add_list(weft, list_options);

  if (!flags.empty() && flags.front() == "help")
    std::ranges::rotate(flags, flags.begin() + 1).front() = "--help";
  const std::string first = flags.empty() ? "" : flags.front();
  if (!first.starts_with('-') &&
      weft.get_subcommands([&](const CLI::App* it) { return it->check_name(first); }).empty()) {
    return error("usage.no_such_command", {{"command", first}});
  }
  if (first == "report" || first == "list") flags.insert(flags.end(), command.begin(), command.end());
  try {
    std::ranges::reverse(flags);
    weft.parse(flags);
  } catch (const CLI::Success& request) {
    return weft.exit(request);
  } catch (const CLI::ParseError& failure) {
    return error("usage.invalid",
                 {{"problem", failure.what()}, {"command", first.starts_with('-') ? "" : first}});
  }

  if (trace->parsed()) {
    WEFT_TRY(take_command(trace_options.recording, command));
    return run_trace(trace_options);
  }
  if (syscalls->parsed()) {
    WEFT_TRY(take_command(syscalls_options.recording, command));
    return run_syscalls(syscalls_options);
  }
  WEFT_TRY(report->parsed() ? run_report(report_options) : list(list_options));
  return 0;
}

// Or weft's own files would get their numbers. A launched command still finds them closed.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

int status_for(const Error& failure) {
  if (failure.name == "command.not_found") return kNotFound;
  return failure.name == "command.not_executable" ? kCannotExecute : kOwnFailure;
}

}  // namespace
}  // namespace weft::cli

int main(int count, char** values) {
  using namespace weft;
  cli::occupy_closed_streams();
  const std::vector<std::string> words(values + 1, values + count);
  const auto separator = std::ranges::find(words, "--");
  const Result<int> status =
      cli::run({words.begin(), separator}, {separator + (separator != words.end() ? 1 : 0), words.end()});
  if (status) return *status;
  // As in `weft trace ... | head`, where the reader has all that it wanted.
  if (status.error().name == "output.closed") return 0;
  cli::show(status.error(), std::find(words.begin(), separator, "--json") != separator,
            exporting::Severity::error);
  return cli::status_for(status.error());
}

#include <fcntl.h>

#include <algorithm>

#include "cli/command_line.h"
#include "cli/messages.h"

namespace weft::cli {

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  commands.push_back(trace_command());
  commands.push_back(syscalls_command());
  commands.push_back(why_command());
  commands.push_back(locks_command());
  commands.push_back(profile_command());
  commands.push_back(stat_command());
  commands.push_back(calls_command());

  commands.push_back(ctl_command());

  commands.push_back(report_command());
  commands.push_back(export_command());

  commands.push_back(gdbserver_command());

  commands.push_back(list_command());
  commands.push_back(explain_command());
  commands.push_back(doctor_command());
  commands.push_back(generate_command());
  return commands;
}

namespace {

constexpr int kOwnFailure = 125;
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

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
  const Result<int> status = cli::run_command_line(cli::all_commands(), words);
  if (status) return *status;
  // As in `weft trace ... | head`, where the reader has all that it wanted.
  if (status.error().name == "output.closed") return 0;
  const auto separator = std::ranges::find(words, "--");
  cli::show(status.error(), std::find(words.begin(), separator, "--json") != separator,
            exporting::Severity::error);
  return cli::status_for(status.error());
}

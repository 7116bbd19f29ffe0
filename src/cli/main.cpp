#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <exception>

#include "base/descriptor_limit.h"
#include "cli/command_line.h"
#include "commands/messages.h"
#include "symbols/elf/debug_server.h"

namespace weft::cli {

std::vector<Command> all_commands() {
  std::vector<Command> commands = {trace_command()};
  for (Feature& feature : all_features()) std::ranges::move(feature.commands, std::back_inserter(commands));
  for (const auto make : {ctl_command, report_command, export_command, gdbserver_command, list_command,
                          explain_command, doctor_command, generate_command})
    commands.push_back(make());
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

// Any thread can be refused memory, and a reserve leaves room to say so. The keeper restores the target.
void report_lack_of_memory(bool json) {
  constexpr size_t kReserveSize = 8 << 20;
  static const bool kAsJson = json;
  static void* const kReserve = mmap(nullptr, kReserveSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static const std::terminate_handler kUsual = std::get_terminate();
  std::set_terminate([] {
    std::set_terminate(kUsual);
    try {
      if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
      munmap(kReserve, kReserveSize);
      show(error("system.out_of_memory"), kAsJson, outputs::Severity::error);
      _exit(kOwnFailure);
    }
    kUsual();
  });
}

// Whatever else failed after that may only seem to have another cause.
Error root_cause_of(const Error& failure) {
  const auto* cause = std::get_if<Errno>(failure.find("errno"));
  if (cause != nullptr && is_descriptor_shortage(*cause) && failure.name != "system.out_of_descriptors")
    return note_descriptor_shortage(*cause);
  return earlier_descriptor_shortage().value_or(failure);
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
  const bool json = std::find(words.begin(), separator, "--json") != separator;
  cli::report_lack_of_memory(json);
  symbols::report_debug_files_to(
      [json](const Error& notice) { cli::show(notice, json, outputs::Severity::notice); });
  const Result<int> status = cli::run_command_line(cli::all_commands(), words);
  if (status) return *status;
  // As in `weft trace ... | head`, where the reader has all that it wanted.
  if (status.error().name == "output.closed") return 0;
  const Error failure = cli::root_cause_of(status.error());
  cli::show(failure, json, outputs::Severity::error);
  return cli::status_for(failure);
}

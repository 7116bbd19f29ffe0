#include <fmt/format.h>

#include "cli/commands.h"
#include "commands/entry_flag.h"
#include "commands/messages.h"
#include "commands/quantities.h"
#include "gdb/kernel/kernel_inferior.h"
#include "gdb/process/process_inferior.h"
#include "gdb/server.h"

namespace weft::cli {
namespace {

constexpr const char* kGdbserverExamples = R"(For example:
  gdb -ex 'target remote | weft gdbserver - -- ./server' ./server
  weft gdbserver :2345 -p 4242        and in GDB: target remote :2345
  gdb -ex 'target remote | weft gdbserver - --kernel' vmlinux)";

struct GdbserverOptions {
  std::string address;
  std::optional<int> pid;
  std::vector<std::string> command;
  std::string entry = "any";
  bool interpret = false;
  bool kernel = false;
  std::optional<std::string> memory;
};

void show_gdbserver_notice(const Error& notice) { show(notice, false, outputs::Severity::notice); }

Result<int> serve_process(const GdbserverOptions& options) {
  if (options.command.empty() == !options.pid) return error("usage.no_debug_target");
  std::optional<uint64_t> memory_limit;
  if (options.memory) memory_limit = WEFT_TRY(parse_size("--memory", *options.memory));
  const std::unique_ptr<gdb::Listener> listener = WEFT_TRY(gdb::Listener::open(options.address));
  gdb::TracepointMode native = options.entry == "trap" ? gdb::TracepointMode::trap : gdb::TracepointMode::any;
  if (options.entry == "jump") native = gdb::TracepointMode::jump;
  const std::unique_ptr<gdb::ProcessInferior> inferior = WEFT_TRY(
      gdb::ProcessInferior::create({.command = options.command,
                                    .pid = options.pid.value_or(0),
                                    .mode = options.interpret ? gdb::TracepointMode::interpreted : native,
                                    .notify = show_gdbserver_notice,
                                    .memory_limit = memory_limit}));
  if (!listener->is_stdio()) {
    show(fmt::format("weft: tracing process {} for GDB: target remote {}\n", inferior->pid(),
                     listener->address()));
  }
  const gdb::Ending ending = WEFT_TRY(gdb::serve(*listener, *inferior, show_gdbserver_notice));
  // A GDB that has started weft waits for it to end.
  const bool waits =
      ending == gdb::Ending::inferior_ended || (ending == gdb::Ending::detached && !listener->is_stdio());
  return inferior->finish(waits);
}

Result<int> serve_kernel(const GdbserverOptions& options) {
  if (options.pid || !options.command.empty() || options.interpret ||
      entry_named(options.entry) != patch::Entry::any)
    return error("usage.kernel_with_process");
  const std::unique_ptr<gdb::Inferior> kernel = WEFT_TRY(gdb::open_kernel());
  const std::unique_ptr<gdb::Listener> listener = WEFT_TRY(gdb::Listener::open(options.address));
  if (!listener->is_stdio())
    show(fmt::format("weft: tracing the kernel for GDB: target remote {}\n", listener->address()));
  WEFT_TRY(gdb::serve(*listener, *kernel, show_gdbserver_notice));
  return 0;
}

}  // namespace

Command gdbserver_command() {
  const auto options = std::make_shared<GdbserverOptions>();
  Command command{"gdbserver",
                  "Serve GDB, with its tracepoints compiled to native code",
                  {{"ADDRESS",
                    &options->address,
                    "",
                    "- for standard input and output, :PORT on loopback, or a socket's path",
                    {},
                    true},
                   {"-p", &options->pid, "PID", "Attach to this process"},
                   {"--kernel", &options->kernel, "", "Serve the running kernel, without stopping it"},
                   {"--memory", &options->memory, "SIZE",
                    "The most to add to the process (default 64M, and 64K a thread)"},
                   {"--entry",
                    &options->entry,
                    "HOW",
                    "Enter tracepoints only by jumps, also by traps (default), or only by traps",
                    {"jump", "any", "auto", "trap"}},
                   {"--interpret", &options->interpret, "", "Interpret tracepoints in weft, for comparison"}},
                  [options] { return options->kernel ? serve_kernel(*options) : serve_process(*options); }};
  command.launched = &options->command;
  command.examples = kGdbserverExamples;
  return command;
}

}  // namespace weft::cli

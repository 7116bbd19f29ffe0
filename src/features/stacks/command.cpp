#include <algorithm>

#include "commands/feature.h"
#include "commands/recording_flags.h"
#include "features/stacks/deadlocks.h"
#include "features/stacks/globals.h"
#include "features/stacks/thread_table.h"
#include "kernel/seizing.h"
#include "recording/recording.h"

namespace weft::thread_stacks {
namespace {

struct StacksFlags {
  cli::RecordingFlags recording;
  std::vector<std::string> expressions;
};

// It has all its results from the start.
class SnapshotSource final : public kernel::Source {
 public:
  SnapshotSource(trace::Table table, size_t unread)
      : table_(std::make_shared<const trace::Table>(std::move(table))), unread_(unread) {}

  Result<Progress> poll(kernel::SourceOutput& /*output*/) override {
    return Progress{UINT64_MAX, false, true};
  }
  void stop() override {}

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    totals.tables.push_back(table_);
    if (unread_ != 0) totals.summary.notices.push_back(error("stacks.unread", {{"threads", unread_}}));
    return {};
  }

 private:
  std::shared_ptr<const trace::Table> table_;
  size_t unread_;
};

// An expression must be right for one of the processes, and is missing in the others.
Result<std::map<pid_t, Globals>> globals_of(std::span<const int32_t> pids, const Request& request,
                                            threads::Reader& reader) {
  std::map<pid_t, Globals> globals;
  std::optional<Error> refusal;
  for (const int32_t pid : pids) {
    Result<Globals> compiled = Globals::compile(request, reader.code_of(pid));
    if (compiled) globals.emplace(pid, std::move(*compiled));
    if (!compiled && !refusal) refusal = compiled.error();
  }
  if (globals.empty() && refusal) return *refusal;
  return globals;
}

Result<std::unique_ptr<kernel::Source>> take_snapshot(const Request& request,
                                                      const kernel::SourceContext& context) {
  const std::vector<int32_t> pids = WEFT_TRY(kernel::processes_to_seize(context));
  threads::Reader reader(WEFT_TRY(threads::Stopper::start()), {});
  threads::WaitNamer namer(threads::Detail::full);
  const std::map<pid_t, Globals> globals = WEFT_TRY(globals_of(pids, request, reader));
  std::vector<ThreadNow> all;
  size_t unread = 0;
  for (const int32_t pid : pids) {
    std::vector<threads::ThreadId> ids;
    for (const pid_t tid : process::list_threads(pid)) ids.push_back({pid, tid});
    const auto known = globals.find(pid);
    const Result<process::Memory> memory = process::Memory::open(process::live_thread_of(pid));
    for (threads::Look& look :
         reader.look_at(ids, known != globals.end() && known->second.has_thread_locals())) {
      ThreadNow& thread = all.emplace_back(ThreadNow{std::move(look)});
      const threads::Look& it = thread.look;
      if (known != globals.end() && memory) thread.values = known->second.read(it, *memory);
      if (it.state == threads::Look::State::blocked) thread.wait = namer.wait_of(it, reader.code_of(pid));
      if (it.stack.is_cut && !it.thread_pointer && (it.stack.frames.empty() || it.stack.used_other_registers))
        unread++;
    }
  }
  find_deadlocks(all, reader, namer);
  return std::make_unique<SnapshotSource>(thread_table(std::move(all), request, reader), unread);
}

Result<int> run_stacks(const StacksFlags& flags) {
  Result<recording::Options> options = cli::recording_options("stacks", flags.recording);
  if (!options)
    return options.error().name == "usage.no_target" ? error("stacks.no_target") : options.error();
  Request request{.type_files = options->type_files};
  for (const std::string& it : flags.expressions) {
    if (std::ranges::count(request.expressions, it) == 0) request.expressions.push_back(it);
  }
  options->sources = {[&](const kernel::SourceContext& context) { return take_snapshot(request, context); }};
  options->announce_start = [](const recording::Start&) {};
  options->print_answer = nullptr;
  return recording::record(*options);
}

cli::Command stacks_command() {
  constexpr std::string_view kShared[] = {"-p",     "--name",   "--cgroup", "-o",   "--print-to",
                                          "--json", "--follow", "--types",  "--top"};
  const auto flags = std::make_shared<StacksFlags>();
  cli::Command command{
      "stacks", "Show every thread's stack now, what it waits for, and deadlocks", {}, [flags] {
        return run_stacks(*flags);
      }};
  add_recording_flags(command, flags->recording);
  command.launched = nullptr;
  std::erase_if(command.flags,
                [&](const cli::Flag& it) { return std::ranges::count(kShared, it.names) == 0; });
  command.flags.insert(command.flags.begin(), {"--collect", &flags->expressions, "EXPR",
                                               "Also read this global or thread-local; may be repeated"});
  command.examples = R"(For example:
  weft stacks -p 4242
  weft stacks --name postgres --collect 'str(debug_query_string)')";
  return command;
}

std::vector<cli::Verdict> stacks_verdicts(const cli::Facilities& can) {
  return {cli::verdict_on("stacks", {can.attaching})};
}

}  // namespace
}  // namespace weft::thread_stacks

namespace weft::features {

cli::Feature stacks() {
  return {
      {thread_stacks::stacks_command()}, thread_stacks::make_view, nullptr, thread_stacks::stacks_verdicts};
}

}  // namespace weft::features

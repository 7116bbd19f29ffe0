#include "gdb/process/process_inferior.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/overloaded.h"
#include "gdb/process/register_areas.h"
#include "gdb/process/thread_local_storage.h"
#include "process/access.h"
#include "process/privileged_exec.h"
#include "process/seccomp.h"
#include "process/thread.h"

namespace weft::gdb {
namespace {

namespace debug = process::debug;

bool becomes_readable(int descriptor, int timeout_ms) {
  pollfd source{descriptor, POLLIN, 0};
  return TEMP_FAILURE_RETRY(::poll(&source, 1, timeout_ms)) > 0;
}

// As under GDB itself, the command has the same addresses in every run.
Result<std::unique_ptr<process::Command>> prepare_unrandomised(const std::vector<std::string>& words,
                                                               pid_t keeper) {
  const auto own = static_cast<unsigned>(personality(0xffffffff));
  personality(own | ADDR_NO_RANDOMIZE);
  auto command = process::Command::prepare(words, keeper);
  personality(own);
  return command;
}

}  // namespace

ProcessInferior::ProcessInferior(std::unique_ptr<process::KeeperLink> link,
                                 std::unique_ptr<process::Command> command, const Options& options)
    : link_(std::move(link)),
      command_(std::move(command)),
      notify_(options.notify),
      keeper_{*link_, command_ ? command_->pid() : options.pid, 0, options.memory_limit},
      engine_(keeper_, options.mode, options.notify, [this] { take_reports(); }) {}

Result<std::unique_ptr<ProcessInferior>> ProcessInferior::create(const Options& options) {
  WEFT_TRY(process::check_proc_is_own());
  if (!options.command.empty()) process::trust_inherited_filters();
  auto link = WEFT_TRY(process::KeeperLink::start());
  std::unique_ptr<process::Command> command;
  if (!options.command.empty()) command = WEFT_TRY(prepare_unrandomised(options.command, link->pid()));
  signal(SIGCHLD, SIG_DFL);
  std::unique_ptr<ProcessInferior> inferior(
      new ProcessInferior(std::move(link), std::move(command), options));
  const Result<void> started = inferior->start(options);
  if (!started && inferior->command_) inferior->command_->kill();
  WEFT_TRY(started);
  return inferior;
}

Result<void> ProcessInferior::start(const Options& options) {
  // A thread's id stands for its process.
  const std::optional<process::TaskStatus> status = process::read_status(keeper_.pid);
  if (!status) return process::explain_refusal(keeper_.pid);
  keeper_.pid = status->process;
  WEFT_TRY(seize(was_launched()));
  process_ = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, keeper_.pid, 0)));
  events_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  for (const int source : {process_.get(), link_->channel().descriptor()}) {
    epoll_event wanted{.events = EPOLLIN};
    if (epoll_ctl(events_.get(), EPOLL_CTL_ADD, source, &wanted) != 0) return system_error("epoll_ctl");
  }
  if (was_launched()) WEFT_TRY(await_exec(options.command.front()));
  // Refuses a program that is not for x86-64.
  WEFT_TRY(stacks::images_of_process(keeper_.pid));
  return {};
}

Result<void> ProcessInferior::seize(bool awaits_exec) {
  const process::Seize request{keeper_.pid, false, awaits_exec};
  keeper_.target = static_cast<process::TargetId>(WEFT_TRY(link_->ask(request)).at(0));
  return {};
}

Result<void> ProcessInferior::await_exec(const std::string& name) {
  is_at_start_ = true;
  WEFT_TRY(command_->start());
  for (take_reports(); stops_.empty() && status_; take_reports())
    becomes_readable(link_->channel().descriptor(), -1);
  WEFT_TRY(status_);
  if (has_ended_) return error("target.ended", {{"pid", keeper_.pid}});
  stops_.clear();
  if (process::lost_privileges(keeper_.pid)) return error("command.privileged", {{"command", name}});
  return {};
}

int ProcessInferior::finish(bool waits) {
  link_->dismiss();
  if (!command_) return 0;
  if (waits) becomes_readable(process_.get(), -1);
  return command_->poll_status().value_or(0);
}

bool ProcessInferior::is_gone() const { return becomes_readable(process_.get(), 0); }

Result<Stop> ProcessInferior::connect() {
  // The keeper has let go if the process has run another program meanwhile.
  take_reports();
  if (is_gone()) return error("target.ended", {{"pid", keeper_.pid}});
  if (keeper_.target == 0) WEFT_TRY(seize(false));
  has_gdb_ = true;
  const std::vector<uint64_t> tids = WEFT_TRY(keeper_.ask(debug::Begin{}));
  if (tids.empty()) return error("target.will_not_stop", {{"tid", keeper_.pid}});
  set_signal_policy(0, 0);
  return Stop{Stop::Kind::signal, static_cast<int32_t>(tids.front()),
              std::exchange(is_at_start_, false) ? SIGTRAP : 0};
}

void ProcessInferior::disconnect(bool goes_on_tracing) {
  has_gdb_ = false;
  if (goes_on_tracing) return run_without_gdb();
  leave_target();
}

void ProcessInferior::leave_target() {
  if (keeper_.target != 0) link_->tell(process::Detach{std::exchange(keeper_.target, 0)});
  breakpoints_.clear();
  held_signal_.reset();
}

// If a request fails, the process has ended.
void ProcessInferior::run_without_gdb() {
  std::ignore = keeper_.ask(debug::Begin{});
  take_reports();
  for (const RuntimeAddress address : std::exchange(breakpoints_, {}))
    std::ignore = keeper_.ask(debug::SetBreakpoint{address, false});
  debug::Run request;
  if (held_signal_ && (policy_.discarded & process::signal_bit(held_signal_->signal)) == 0)
    request.actions.push_back(*held_signal_);
  request.actions.emplace_back();
  held_signal_.reset();
  set_signal_policy(~uint64_t{0}, 0);
  std::ignore = keeper_.ask(request);
}

Result<void> ProcessInferior::kill() {
  if (syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0) != 0 && errno != ESRCH)
    return system_error("pidfd_send_signal");
  return {};
}

void ProcessInferior::take_reports() {
  while (status_) {
    const Result<std::optional<process::Report>> report = link_->next_report();
    if (!report) status_ = report.error();
    if (!report || !*report) return;
    std::visit(Overloaded{[&](const process::NewTarget& it) { on_new_target(it); },
                          [&](const process::Halted& it) { on_halted(it); },
                          [&](const process::TargetEnded& it) { on_ended(it); },
                          [&](const process::Notice& it) { notify_(it.notice); },
                          [&](const process::ProcessLeftOut& it) {
                            notify_(it.cause);
                            notify_(error("target.left_early", {{"pid", it.pid}}));
                          },
                          [&](const auto&) { engine_.take(**report); }},
               **report);
  }
}

// The keeper announces the program that the process has executed before it ends the old one's target.
void ProcessInferior::on_new_target(const process::NewTarget& target) {
  if (target.parent != keeper_.target) return link_->tell(process::Detach{target.target});
  engine_.on_target_gone();
  keeper_.target = target.target;
  breakpoints_.clear();
  held_signal_.reset();
  stops_.push_back({Stop::Kind::executed, keeper_.pid});
  if (!has_gdb_ && !is_at_start_) return leave_target();
  std::ignore = keeper_.ask(debug::Begin{});
  std::ignore = keeper_.ask(policy_);
}

void ProcessInferior::on_halted(const process::Halted& halted) {
  if (halted.target != keeper_.target) return;
  Stop stop{Stop::Kind::signal, halted.tid, halted.signal};
  if (halted.cause == debug::Cause::breakpoint) stop.kind = Stop::Kind::breakpoint;
  if (halted.cause == debug::Cause::interrupt) stop.code = SIGINT;
  if (halted.cause == debug::Cause::signal) held_signal_ = {halted.tid, false, halted.signal};
  stops_.push_back(stop);
}

void ProcessInferior::on_ended(const process::TargetEnded& ended) {
  link_->tell(process::Forget{ended.target});
  if (ended.target != keeper_.target) return;
  keeper_.target = 0;
  if (ended.cause == process::TargetEnded::Cause::exited) {
    has_ended_ = true;
    stops_.push_back(WIFSIGNALED(ended.status) ? Stop{Stop::Kind::killed, 0, WTERMSIG(ended.status)}
                                               : Stop{Stop::Kind::exited, 0, WEXITSTATUS(ended.status)});
  } else if (has_gdb_ || ended.cause != process::TargetEnded::Cause::executed) {
    if (const std::optional<Error> reason = engine_.reason_for_stop_at(ended.stop_site)) notify_(*reason);
    status_ = error("target.left_early", {{"pid", keeper_.pid}});
  } else {
    stops_.push_back({Stop::Kind::executed, keeper_.pid});
  }
  engine_.on_target_gone();
}

Result<std::optional<Stop>> ProcessInferior::poll() {
  take_reports();
  // Untraced, it is not the keeper's to report. Nor is there a GDB that would be told its status.
  if (!has_ended_ && keeper_.target == 0 && status_ && is_gone()) {
    has_ended_ = true;
    stops_.push_back({Stop::Kind::exited});
  }
  if (stops_.empty()) {
    WEFT_TRY(status_);
    return std::nullopt;
  }
  const Stop stop = stops_.front();
  stops_.pop_front();
  return stop;
}

Result<void> ProcessInferior::resume(const std::vector<ThreadAction>& actions) {
  debug::Run request;
  for (const ThreadAction& action : actions) {
    request.actions.push_back({action.tid, action.step, action.signal});
    if (held_signal_ && (action.tid == 0 || action.tid == held_signal_->tid)) held_signal_.reset();
  }
  // If the process has been killed meanwhile, its end is the answer.
  const auto outcome = keeper_.ask(request);
  if (!outcome && outcome.error().name != "target.ended") return outcome.error();
  return {};
}

void ProcessInferior::interrupt() { std::ignore = keeper_.ask(debug::Interrupt{}); }

void ProcessInferior::set_signal_policy(uint64_t unreported, uint64_t discarded) {
  policy_ = {unreported, discarded};
  std::ignore = keeper_.ask(policy_);
}

Result<std::vector<InferiorThread>> ProcessInferior::threads() {
  std::vector<InferiorThread> threads;
  for (const uint64_t tid : WEFT_TRY(keeper_.ask(debug::ListThreads{}))) {
    const Result<std::string> line = read_file(process::proc_path(static_cast<pid_t>(tid), "comm"));
    threads.push_back({static_cast<int32_t>(tid), line ? line->substr(0, line->rfind('\n')) : ""});
  }
  return threads;
}

bool ProcessInferior::has_thread(int32_t tid) { return static_cast<bool>(signal_info(tid)); }

Result<RegisterFile> ProcessInferior::read_registers(int32_t tid) {
  return registers_from_areas(WEFT_TRY(keeper_.ask_for_bytes(debug::ReadRegisters{tid})));
}

Result<void> ProcessInferior::write_registers(int32_t tid, const RegisterFile& registers) {
  Bytes areas = WEFT_TRY(keeper_.ask_for_bytes(debug::ReadRegisters{tid}));
  WEFT_TRY(keeper_.ask(debug::WriteRegisters{tid, areas_with_registers(std::move(areas), registers)}));
  return {};
}

Result<Bytes> ProcessInferior::read_memory(RuntimeAddress address, size_t size) {
  return keeper_.ask_for_bytes(debug::ReadMemory{address, size});
}

Result<void> ProcessInferior::write_memory(RuntimeAddress address, ByteView bytes) {
  WEFT_TRY(keeper_.ask(debug::WriteMemory{address, {bytes.begin(), bytes.end()}}));
  return {};
}

Result<void> ProcessInferior::set_breakpoint(RuntimeAddress address, bool inserted) {
  WEFT_TRY(keeper_.ask(debug::SetBreakpoint{address, inserted}));
  if (inserted) {
    breakpoints_.insert(address);
  } else {
    breakpoints_.erase(address);
  }
  return {};
}

Result<uint64_t> ProcessInferior::thread_local_address(int32_t tid, uint64_t link_map, uint64_t offset) {
  const RuntimeAddress thread_pointer(WEFT_TRY(read_registers(tid)).value(kFsBase));
  return WEFT_TRY(find_thread_local_block(keeper_.pid, thread_pointer, RuntimeAddress(link_map))) + offset;
}

Result<Bytes> ProcessInferior::signal_info(int32_t tid) {
  return keeper_.ask_for_bytes(debug::ReadSignalInfo{tid});
}

}  // namespace weft::gdb

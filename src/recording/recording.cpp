#include "recording/recording.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/activity.h"
#include "base/descriptor_limit.h"
#include "base/overloaded.h"
#include "base/timespec.h"
#include "error/catalogue.h"
#include "process/access.h"
#include "process/command.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"
#include "process/seccomp.h"
#include "recording/admission.h"
#include "recording/clock_check.h"
#include "recording/control/live_control.h"
#include "recording/opening.h"
#include "recording/traced_process.h"
#include "recording/user_signals.h"
#include "recording/wrapped_launch.h"
#include "symbols/elf/debug_server.h"

namespace weft::recording {
namespace {

using Origin = TracedProcess::Origin;
using Role = TracedProcess::Role;

// A stream of new threads must not put off the deadline, or the release of their slots.
constexpr size_t kReportsPerRound = 16;
// What it takes to begin, or to take on one more process.
constexpr size_t kSpareDescriptors = 8;

bool needs_keeper(const Options& options, std::span<const lang::Probe> probes) {
  return options.shows_kernel_facts ||
         std::ranges::any_of(probes, [](const lang::Probe& probe) { return !probe.location.is_in_kernel(); });
}

class Recording {
 public:
  Recording(const Options& options, process::KeeperLink& keeper, process::Command* command,
            lang::Compiler compiler)
      : options_(options),
        keeper_(keeper),
        command_(command),
        context_(options, keeper, std::move(compiler)) {}

  // Returns once no process is traced.
  Result<void> trace();
  Result<void> trace_without_keeper();
  Result<void> report();
  int await_command();

  [[nodiscard]] Result<void> check_all_matched() const { return wrapped_.check_all_matched(); }
  [[nodiscard]] bool has_started() const { return has_started_; }

 private:
  Result<std::vector<int32_t>> find_targets();
  [[nodiscard]] std::vector<int32_t> members() const;
  Result<process::TargetId> seize(int32_t pid, bool awaits_exec = false);
  Result<void> attach();
  Result<void> attach_to(int32_t pid);
  Result<void> attach_late();
  Result<void> admit(std::span<const int32_t> pids);
  Result<void> admit_missed();
  void show_to_sources(int32_t pid);
  Result<void> start_empty();
  void note_start(std::vector<int32_t> pids);
  void start_control(int32_t pid);
  Result<void> run_to_end();
  bool has_live_target();
  bool is_time_to_stop();
  Result<void> add_process(process::TargetId id, int32_t pid, Origin origin, const TracedProcess* parent,
                           Role role = Role::program);
  Result<void> after_work_on(process::TargetId id, const Result<void>& outcome);
  Result<void> open_output(int32_t pid);
  Result<void> take_reports(size_t most);
  Result<void> on_new_target(const process::NewTarget& target);
  Result<void> on_heir(const process::NewTarget& heir);
  Result<void> on_held(const process::Held& held);
  Result<void> on_probes_lost(const process::ProbesLost& lost);
  void on_ended(const process::TargetEnded& ended);
  void stop();
  void sleep(bool is_tracing);
  std::optional<pid_t> running_command();

  const Options& options_;
  process::KeeperLink& keeper_;
  process::Command* command_;
  std::optional<UserSignals> signals_{std::in_place, command_ != nullptr};
  std::optional<Activity> starting_{std::in_place, "preparing to trace"};
  std::unique_ptr<trace::Sink> sink_;
  RecordingContext context_;
  WrappedLaunch wrapped_{context_};
  Admission admission_{context_};
  std::map<process::TargetId, TracedProcess> processes_;
  std::set<process::TargetId> live_;
  std::optional<LiveControl> control_;
  std::optional<uint64_t> deadline_;
  std::optional<ClockSample> launch_;  // with sources, which record from then on
  Result<void> late_refusal_;
  bool began_with_keeper_ = keeper_.pid() != 0;
  bool has_started_ = false;
  bool is_stopping_ = false;
};

Result<std::vector<int32_t>> Recording::find_targets() {
  if (command_ != nullptr) return std::vector<int32_t>{command_->pid()};
  const auto lock = context_.symbolizer.lock_modules();
  return admission_.find_first();
}

std::vector<int32_t> Recording::members() const {
  return command_ != nullptr ? std::vector<int32_t>{command_->pid()} : admission_.members();
}

Result<process::TargetId> Recording::seize(int32_t pid, bool awaits_exec) {
  const process::Seize request{pid, options_.follow, awaits_exec, options_.flight.has_value()};
  const auto id = static_cast<process::TargetId>(WEFT_TRY(keeper_.ask(request)).at(0));
  live_.insert(id);
  return id;
}

Result<void> Recording::attach() {
  std::vector<int32_t> pids = WEFT_TRY(find_targets());
  WEFT_TRY(context_.kernel.prepare(pids, context_.probes.compiler(), context_.geometry));
  if (command_ != nullptr) {
    if (!options_.sources.empty()) launch_ = sample_clocks();
    WEFT_TRY(seize(command_->pid(), true));
    return command_->start();
  }
  const auto lock = context_.symbolizer.lock_modules();
  WEFT_TRY(admission_.check_probes(pids));
  admission_.fetch_debug_files(pids);
  symbols::stop_downloads();
  WEFT_TRY(admit(pids));
  if (!has_started_ && !options_.selection.waits)
    return admission_.first_refusal().value_or(error("target.ended"));
  if (!has_started_) WEFT_TRY(start_empty());
  WEFT_TRY(admit_missed());
  std::vector<int32_t> traced;
  for (const auto& [id, process] : processes_) {
    if (process.has_probes()) traced.push_back(process.pid());
  }
  note_start(traced.empty() && !options_.selection.waits ? pids : traced);
  return {};
}

Result<void> Recording::attach_to(int32_t pid) {
  const Result<process::TargetId> id = seize(pid);
  if (!id) {
    if (!admission_.can_do_without(id.error()) && (!has_started_ || id.error().name == "keeper.died"))
      return id.error();
    // The keeper may have it already, as the child of another.
    if (process::tracer_of(pid) != keeper_.pid()) admission_.note_refusal(pid, id.error());
    return {};
  }
  WEFT_TRY(add_process(*id, pid, Origin::attached, nullptr));
  keeper_.tell(process::Resume{*id});
  return {};
}

void Recording::show_to_sources(int32_t pid) {
  if (auto job = context_.kernel.add_process(pid)) context_.collector.post(Collector::Job{std::move(job)});
}

// With the modules locked.
Result<void> Recording::admit(std::span<const int32_t> pids) {
  for (const int32_t pid : pids) {
    if (has_started_) show_to_sources(pid);
    if (!needs_keeper(options_, context_.probes.all())) continue;
    if (keeper_.pid() == 0) WEFT_TRY(keeper_.summon());
    WEFT_TRY(attach_to(pid));
    // Those that have their probes must not wait for all the others.
    if (has_started_ && pid != pids.back()) WEFT_TRY(take_reports(kReportsPerRound));
  }
  return {};
}

// It ends although a process that cannot be traced may fork without end.
Result<void> Recording::admit_missed() {
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; round++) {
    const std::vector<int32_t> missed = admission_.find_missed();
    if (missed.empty()) break;
    WEFT_TRY(admit(missed));
  }
  // The keeper has had children since before the kernel's side began.
  const bool may_differ = options_.follow && began_with_keeper_ && !options_.sources.empty();
  for (const int32_t pid : may_differ ? members() : std::vector<int32_t>()) show_to_sources(pid);
  return {};
}

Result<void> Recording::start_empty() {
  WEFT_TRY(open_output(0));
  WEFT_TRY(options_.keep_output());
  has_started_ = true;
  return {};
}

// For the first user probe of a recording that began without a keeper.
Result<void> Recording::attach_late() {
  if (keeper_.pid() == 0) WEFT_TRY(keeper_.summon());
  const auto confirm = [this]() -> Result<void> {
    context_.probes.confirm_trial();
    return {};
  };
  const std::vector<int32_t> pids = members();
  admission_.fetch_debug_files(pids);
  symbols::stop_downloads();
  const process::TargetId id = WEFT_TRY(seize(pids.at(0)));
  Result<void> started = processes_.try_emplace(id, context_, id, pids[0], Origin::attached, confirm)
                             .first->second.start(nullptr);
  if (!started) {
    processes_.erase(id);
    keeper_.tell(process::Detach{id});
    return started;
  }
  keeper_.tell(process::Resume{id});
  context_.omissions.add_notice(error("control.attached_late"));
  if (options_.follow && command_ != nullptr) {
    options_.notify(error("control.earlier_children"));
    context_.omissions.add_doubt(error("control.earlier_children"));
  }
  return admit(std::span(pids).subspan(1));
}

Result<void> Recording::add_process(process::TargetId id, int32_t pid, Origin origin,
                                    const TracedProcess* parent, Role role) {
  std::function<Result<void>()> on_first_plan;
  if (!has_started_) on_first_plan = [this, pid] { return open_output(pid); };
  TracedProcess& process =
      processes_.try_emplace(id, context_, id, pid, origin, on_first_plan, role).first->second;
  return after_work_on(id, process.start(parent));
}

// Before the start, a failure is the recording's. After it, the recording goes on without what failed.
Result<void> Recording::after_work_on(process::TargetId id, const Result<void>& outcome) {
  TracedProcess& process = processes_.at(id);
  if (!outcome) {
    const Error& failure = outcome.error();
    if ((!has_started_ && !admission_.can_do_without(failure)) || failure.name == "keeper.died")
      return outcome;
    const bool is_gone = failure.name == "target.ended" || process::is_dying(process.pid());
    if (process.has_probes()) {
      if (!is_gone) context_.omissions.add_doubt(failure);
      return {};
    }
    if (process.was_running()) admission_.note_refusal(process.pid(), failure);
    if (!is_gone && !process.was_running()) context_.omissions.add_process(process.pid(), failure);
    keeper_.tell(process::Detach{id});
    return {};
  }
  wrapped_.tell_of_unmatched(process);
  if (!process.has_probes() || has_started_) return {};
  WEFT_TRY(options_.keep_output());
  has_started_ = true;
  if (command_ == nullptr) return {};
  // It has run none of its own code yet.
  admission_.fetch_debug_files(std::array{process.pid()});
  symbols::stop_downloads();
  note_start({process.pid()});
  return {};
}

void Recording::note_start(std::vector<int32_t> pids) {
  has_started_ = true;
  starting_.reset();
  size_t sites = context_.coverage.site_count();
  for (const kernel::Source* source : context_.kernel.sources()) sites += source->site_count();
  if (options_.print_answer) start_control(pids.empty() ? 0 : pids.front());
  for (Error& cause : context_.kernel.take_refusals()) admission_.note_refusal(0, std::move(cause));
  admission_.start_telling();
  options_.announce_start({std::move(pids), sites});
  if (options_.duration_ns) deadline_ = monotonic_ns() + *options_.duration_ns;
}

void Recording::start_control(int32_t pid) {
  Result<ControlServer> server = ControlServer::listen(pid, options_.follow && !began_with_keeper_);
  if (!server)
    return options_.notify(error("control.cannot_listen", {{"cause", message_of(server.error())}}));
  control_.emplace(ControlledRecording{context_, processes_, pid, [this] { return members(); },
                                       [this] { return attach_late(); },
                                       [this] { return take_reports(keeper_.reports_kept()); }},
                   std::move(*server));
}

Result<void> Recording::open_output(int32_t pid) {
  if (sink_) return {};  // for a process that failed after all
  sink_ = with_clock_check(WEFT_TRY(options_.open_output()));
  // Without the keeper, a command has not been executed yet.
  const bool is_running = pid != 0 && (keeper_.pid() != 0 || command_ == nullptr);
  const std::vector<trace::Item> opening =
      opening_items(options_, pid, is_running, launch_, context_.clock.ticks_per_ns());
  context_.collector.add_sources(context_.kernel.sources(), context_.clock.started());
  WEFT_TRY(context_.collector.start(*sink_, opening));
  context_.kernel.start();
  return {};
}

Result<void> Recording::on_new_target(const process::NewTarget& target) {
  live_.insert(target.target);
  admission_.note_inherited(target.pid);
  if (target.inheritance) return on_heir(target);
  if (is_stopping_ || (!target.forked && admission_.is_stranger(target.pid))) {
    if (!is_stopping_) context_.omissions.add_child();
    keeper_.tell(process::Detach{target.target});
    return {};
  }
  if (!has_started_ && process::lost_privileges(target.pid)) {
    return error("command.privileged", {{"command", options_.command.front()}});
  }
  if (const Result<void> has_room = check_spare_descriptors(kSpareDescriptors); !has_room && has_started_) {
    context_.omissions.add_process(target.pid, has_room.error());
    keeper_.tell(process::Detach{target.target});
    return {};
  }
  const Role role = wrapped_.take_program(target) ? Role::wrapper : Role::program;
  const auto parent = processes_.find(target.parent.value_or(0));
  WEFT_TRY(add_process(target.target, target.pid, target.forked ? Origin::forked : Origin::executed,
                       parent != processes_.end() ? &parent->second : nullptr, role));
  keeper_.tell(process::Resume{target.target, target.pid});
  return {};
}

// It may have hit probes already, so it is read even if the recording is about to end.
Result<void> Recording::on_heir(const process::NewTarget& heir) {
  const auto parent = processes_.find(*heir.parent);
  Result<void> taken = check_spare_descriptors(kSpareDescriptors);
  if (parent == processes_.end()) taken = error("target.left_early", {{"pid", heir.pid}});
  if (taken)
    taken =
        processes_.try_emplace(heir.target, parent->second, heir).first->second.take_over(*heir.inheritance);
  context_.collector.post(ChildInherited{*heir.parent});
  if (!taken) {
    processes_.erase(heir.target);
    context_.omissions.add_process(heir.pid, taken.error());
  }
  if (!taken || is_stopping_) keeper_.tell(process::Detach{heir.target});
  keeper_.tell(process::Resume{heir.target, heir.inheritance->waits ? heir.pid : 0});
  return {};
}

Result<void> Recording::on_held(const process::Held& held) {
  const auto found = processes_.find(held.target);
  if (found == processes_.end() || is_stopping_) return {};
  if (held.libraries_changed) WEFT_TRY(after_work_on(held.target, found->second.on_libraries_changed()));
  if (held.wanted_return_site) found->second.on_return_site_wanted(*held.wanted_return_site);
  if (held.asking_slot)
    WEFT_TRY(after_work_on(held.target, found->second.on_instrument_asked(*held.asking_slot)));
  keeper_.tell(process::Resume{held.target, held.tid});
  return {};
}

Result<void> Recording::on_probes_lost(const process::ProbesLost& lost) {
  const auto found = processes_.find(lost.target);
  if (found == processes_.end()) return {};
  found->second.note_outage(lost);
  // The loader's hook may have been gone too.
  return on_held({.target = lost.target, .libraries_changed = true});
}

void Recording::on_ended(const process::TargetEnded& ended) {
  using Cause = process::TargetEnded::Cause;
  live_.erase(ended.target);
  context_.collector.post(ended);
  const auto process = processes_.extract(ended.target);
  if (!process) return;
  context_.kernel.views().withdraw(process.mapped().pid(), ended.target);
  if (ended.cause == Cause::executed && !options_.follow && !wrapped_.take_exec(ended.target)) {
    context_.omissions.add_notice(error("recording.executed", {{"pid", process.mapped().pid()}}));
  }
  if (ended.cause != Cause::stop_wanted) return;
  if (const std::optional<Error> reason = process.mapped().reason_for_stop_at(ended.stop_site)) {
    const bool is_refusal = reason->name != "recording.left_for_leak_check";
    if (!is_refusal) return context_.omissions.add_notice(*reason);
    if (!options_.has_one_process()) return context_.omissions.add_process(process.mapped().pid(), *reason);
    context_.omissions.add_doubt(error("target.left_early", {{"pid", process.mapped().pid()}}));
    late_refusal_ = *reason;
  } else {
    stop();
  }
}

// With the modules locked.
Result<void> Recording::take_reports(size_t most) {
  Omissions& omissions = context_.omissions;
  for (size_t count = 0; count < most && !live_.empty(); count++) {
    std::optional<process::Report> report = WEFT_TRY(keeper_.next_report());
    if (!report) break;
    Result<void> outcome;
    std::visit(Overloaded{[&](const process::NewTarget& it) { outcome = on_new_target(it); },
                          [&](const process::Held& it) { outcome = on_held(it); },
                          [&](const process::TargetEnded& it) { on_ended(it); },
                          [&](const process::ThreadStarted& it) { context_.collector.post(it); },
                          [&](const process::ThreadEnded& it) { context_.collector.post(it); },
                          [&](process::TablesTaken& it) { context_.collector.post(std::move(it)); },
                          [&](const process::MemoryAdded& it) {
                            context_.memory_added = std::max<uint64_t>(context_.memory_added, it.bytes);
                          },
                          [&](const process::Notice& it) { omissions.add_doubt(it.notice); },
                          [&](const process::ChildLeftOut&) { omissions.add_child(); },
                          [&](const process::ProcessLeftOut& it) { omissions.add_process(it.pid, it.cause); },
                          [&](const process::ProbesLost& it) { outcome = on_probes_lost(it); },
                          [&](const process::Died& it) { context_.collector.post(it); },
                          [](const process::Halted&) {}, [](const process::Reply&) {}},
               *report);
    WEFT_TRY(outcome);
  }
  return {};
}

void Recording::stop() {
  if (std::exchange(is_stopping_, true)) return;
  deadline_.reset();
  for (const process::TargetId id : live_) keeper_.tell(process::Detach{id});
}

std::optional<pid_t> Recording::running_command() {
  if (command_ == nullptr || command_->poll_status()) return std::nullopt;
  return command_->pid();
}

void Recording::sleep(bool is_tracing) {
  const bool awaits_kernel = !began_with_keeper_ && !is_stopping_;
  std::array<pollfd, 5> sources = {
      {{signals_->descriptor(), POLLIN, 0},
       {context_.collector.descriptor(), POLLIN, 0},
       {live_.empty() ? -1 : keeper_.channel().descriptor(), keeper_.channel().events(), 0},
       {awaits_kernel ? context_.kernel.descriptor() : -1, POLLIN, 0},
       {control_ ? control_->descriptor() : -1, POLLIN, 0}}};
  const uint64_t now = monotonic_ns();
  uint64_t until = std::min(signals_->deadline().value_or(UINT64_MAX), deadline_.value_or(UINT64_MAX));
  if (is_tracing && awaits_kernel) until = std::min(until, context_.kernel.deadline().value_or(UINT64_MAX));
  if (is_tracing && !is_stopping_) until = std::min(until, admission_.next_look_ns().value_or(UINT64_MAX));
  const timespec timeout = to_timespec(std::clamp(until, now, now + 3'600'000'000'000) - now);
  ppoll(sources.data(), is_tracing ? sources.size() : 1, &timeout, nullptr);
}

bool Recording::is_time_to_stop() {
  const bool asked_to_end = signals_->read(running_command());
  return asked_to_end || context_.collector.wants_to_stop() || (deadline_ && monotonic_ns() >= *deadline_);
}

Result<void> Recording::trace_without_keeper() {
  std::vector<int32_t> pids = WEFT_TRY(find_targets());
  WEFT_TRY(context_.kernel.prepare(pids, context_.probes.compiler(), std::nullopt));
  std::erase_if(pids, [&](int32_t pid) { return context_.kernel.has_refused(pid); });
  WEFT_TRY(open_output(pids.empty() ? 0 : pids.front()));
  const bool is_hopeless = command_ != nullptr && !command_->seems_executable();
  if (command_ == nullptr) {
    WEFT_TRY(options_.keep_output());
    has_started_ = true;
  }
  if (const auto lock = context_.symbolizer.lock_modules(); !is_hopeless) {
    WEFT_TRY(admit_missed());
    note_start(pids);
  }
  if (command_ != nullptr) {
    const Result<void> executed = command_->start();
    has_started_ = executed || options_.reports_failed_launch;
    if (has_started_) WEFT_TRY(options_.keep_output());
    WEFT_TRY(executed);
  }
  if (is_hopeless) note_start(pids);
  return run_to_end();
}

Result<void> Recording::trace() {
  WEFT_TRY(attach());
  return run_to_end();
}

bool Recording::has_live_target() {
  const bool kernel_has_one = !began_with_keeper_ && !is_stopping_ && context_.kernel.has_live_target();
  return kernel_has_one || !live_.empty() || (options_.selection.waits && !is_stopping_);
}

Result<void> Recording::run_to_end() {
  while (true) {
    if (const auto lock = context_.symbolizer.lock_modules()) {
      WEFT_TRY(take_reports(kReportsPerRound));
      if (!is_stopping_) WEFT_TRY(admit(admission_.find_newcomers()));
      admission_.announce_newcomers();
    }
    for (const process::Request& request : context_.collector.take_requests()) keeper_.tell(request);
    if (is_time_to_stop()) stop();
    if (is_stopping_) control_.reset();
    if (control_) control_->serve();
    if (!has_live_target()) return late_refusal_;
    if (live_.empty() || !keeper_.has_report_waiting()) sleep(true);
  }
}

Result<void> Recording::report() {
  control_.reset();
  // The target is free. If the output blocks now, Ctrl-C must end weft.
  if (!running_command()) signals_.reset();
  // Without the keeper, this is all that is known of a death.
  if (options_.flight && !began_with_keeper_ && command_ != nullptr && command_->fatal_signal() != 0) {
    context_.collector.post(
        process::Died{0, command_->pid(), command_->pid(), read_ticks(), command_->fatal_signal()});
  }
  std::optional<Activity> finishing;
  if (!running_command()) finishing.emplace("adding up the results");
  Result<trace::Summary> summary = context_.collector.finish();
  if (!summary) {
    std::ignore = sink_->finish();
    return summary.error();
  }
  WEFT_TRY(sink_->accept(std::move(*summary)));
  return sink_->finish();
}

int Recording::await_command() {
  starting_.reset();
  if (command_ == nullptr) return 0;
  deadline_.reset();
  while (running_command()) {
    sleep(false);
    signals_->read(running_command());
  }
  return *command_->poll_status();
}

// Only after the command has been forked, which must inherit what weft was given.
void settle_in() {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace

Result<int> record(const Options& options) {
  WEFT_TRY(process::check_proc_is_own());
  if (!options.command.empty()) process::trust_inherited_filters();
  lang::Compiler compiler = WEFT_TRY(lang::Compiler::create(
      options.probes, layout::kFirstUserVariable, layout::kVariableCount - layout::kFirstUserVariable));
  const bool has_keeper = needs_keeper(options, options.probes);
  const std::unique_ptr<process::KeeperLink> keeper =
      has_keeper ? WEFT_TRY(process::KeeperLink::start()) : process::KeeperLink::absent();
  std::unique_ptr<process::Command> command;
  if (!options.command.empty()) {
    command = WEFT_TRY(process::Command::prepare(options.command, has_keeper ? keeper->pid() : getpid()));
  }
  settle_in();
  WEFT_TRY(check_spare_descriptors(kSpareDescriptors));

  Recording recording(options, *keeper, command.get(), std::move(compiler));
  const Result<void> traced = has_keeper ? recording.trace() : recording.trace_without_keeper();
  // It has run none of its own code yet.
  if (!traced && !recording.has_started() && command) command->kill();
  keeper->dismiss();
  const Result<void> reported = recording.has_started() ? recording.report() : Result<void>();
  const int status = recording.await_command();
  WEFT_TRY(traced);
  WEFT_TRY(reported);
  WEFT_TRY(recording.check_all_matched());
  return status;
}

}  // namespace weft::recording

#include "capture/stepper.h"

#include <linux/audit.h>
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <set>

#include "base/clock.h"
#include "capture/remote_copies.h"
#include "process/call_deadlines.h"
#include "process/lingering.h"
#include "process/privileged_exec.h"
#include "process/proc_files.h"
#include "process/tracer_process.h"

namespace weft::capture {
namespace {

using process::Event;

constexpr uint64_t kPauseNs = 10'000'000;
constexpr uint64_t kSendIntervalNs = 2'000'000;

// The first list has the numbers of the 32-bit ABI.
bool starts_task(const weft_call_head& call) {
  const auto numbers = call.is_32_bit != 0
                           ? std::array<uint32_t, 4>{2, 190, 120, SYS_clone3}
                           : std::array<uint32_t, 4>{SYS_fork, SYS_vfork, SYS_clone, SYS_clone3};
  return std::ranges::count(numbers, call.number) != 0;
}

// LeakSanitizer and crash reporters start the task that traces their process with CLONE_UNTRACED.
bool invites_other_tracer(const process::Thread& thread) {
  const auto& entry = thread.call_stop().entry;
  if (!thread.is_at_entry() || thread.call_stop().arch == AUDIT_ARCH_I386) return false;
  return (entry.nr == SYS_ptrace && entry.args[0] == PTRACE_TRACEME) ||
         (entry.nr == SYS_clone && (entry.args[0] & CLONE_UNTRACED) != 0);
}

class Stepper {
 public:
  Stepper(const weft_capture_plan& plan, const StepperOptions& options, int socket, StepperState& state)
      : plan_(plan), options_(options), socket_(socket), state_(state), awaits_exec_(options.is_launched) {}

  // Returns errno.
  int attach(pid_t pid);
  void run();
  void send_rest();
  void leave();

 private:
  struct Thread {
    explicit Thread(process::Thread seized) : traced(std::move(seized)) { traced.watches_every_call = true; }
    [[nodiscard]] bool is_in_call() const { return call.head.kind == WEFT_CALL_UNFINISHED; }

    process::Thread traced;
    weft_call call{};
    uint64_t shared_with_child = 0;
    bool was_reported_waiting = false;
    bool has_started_thread = false;  // in this call
    bool has_executed = false;        // in this call
  };

  [[nodiscard]] long trace_options() const {
    return PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
           (plan_.follows_children != 0 ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
  }
  [[nodiscard]] const weft_call_plan& plan_of(const weft_call& call) const {
    return *weft_plan_of(&plan_, call.head.number, call.head.is_32_bit);
  }
  [[nodiscard]] bool is_full() const { return pending_.size() >= options_.buffer_size; }
  bool answer_a_stop();
  void sleep(uint64_t longest_ns, short socket_events);
  void handle(const Event& event);
  bool must_let_go(Thread& thread);
  void let_go_of_others(const process::Thread& staying);
  void follow_call(Thread& thread);
  void on_entry(Thread& thread, uint64_t number, std::span<const uint64_t> arguments, bool is_32_bit);
  void on_return(Thread& thread);
  void run_exit_hook(weft_call_head head);
  Thread& add_child(pid_t tid);
  void on_fork(Thread& parent, pid_t child);
  void on_exec(const Event& event);
  void on_end(pid_t tid);
  void queue(weft_call& call, uint8_t kind);
  void queue(weft_call_head head, ByteView data, bool is_wanted, bool changes_descriptors);
  bool keep_up();

  const weft_capture_plan& plan_;
  const StepperOptions& options_;
  int socket_;
  StepperState& state_;
  bool awaits_exec_;
  std::set<pid_t> chosen_;
  std::map<pid_t, Thread> threads_;
  process::Waiter waiter_;
  Bytes pending_;
  uint32_t lost_changes_ = 0;
  uint64_t next_send_ns_ = 0;
};

int Stepper::attach(pid_t pid) {
  chosen_.insert(pid);
  // A thread that is not yet seized can start another.
  for (size_t count = SIZE_MAX; count != threads_.size();) {
    count = threads_.size();
    for (const pid_t tid : process::list_threads(pid)) {
      if (threads_.contains(tid)) continue;
      for (process::Thread& seized : process::seize_or_take_over(tid, pid, trace_options())) {
        seized.interrupt();
        threads_.try_emplace(seized.tid, seized);
      }
    }
  }
  return std::ranges::any_of(threads_, [&](const auto& entry) { return entry.second.traced.pid == pid; })
             ? 0
             : EPERM;
}

void Stepper::queue(weft_call_head head, ByteView data, bool is_wanted, bool changes_descriptors) {
  if (!is_wanted && !changes_descriptors) return;
  if (is_full() && !options_.wait_when_full) {
    state_.lost += is_wanted ? 1 : 0;
    lost_changes_ += changes_descriptors ? 1 : 0;
    return;
  }
  head.lost_changes = lost_changes_;
  append(pending_, bytes_of(head));
  append(pending_, data);
}

void Stepper::queue(weft_call& call, uint8_t kind) {
  if (awaits_exec_) return;
  weft_call_head head = call.head;
  head.kind = kind;
  head.time_ns = monotonic_ns();
  queue(head, {call.data, head.data_size}, weft_is_wanted(&plan_, &plan_of(call), &head) != 0,
        plan_of(call).changes_descriptors != 0);
}

void Stepper::on_entry(Thread& thread, uint64_t number, std::span<const uint64_t> arguments, bool is_32_bit) {
  weft_call& call = thread.call;
  call.head = {.pid = thread.traced.pid,
               .tid = thread.traced.tid,
               .number = static_cast<uint32_t>(number),
               .is_32_bit = is_32_bit};
  std::ranges::copy(arguments, call.head.arguments);
  copy_at_entry(plan_of(call), call);
  const bool has_flags_first = call.head.number == (call.head.is_32_bit != 0 ? 120 : SYS_clone);
  thread.shared_with_child = has_flags_first                  ? call.head.arguments[0]
                             : call.head.number == SYS_clone3 ? *read_at<uint64_t>(call.data, 0)
                                                              : 0;
  thread.was_reported_waiting = thread.has_started_thread = false;
  call.head.entry_ns = monotonic_ns();
  if (plan_of(call).never_returns != 0) return queue(call, WEFT_CALL_UNFINISHED);
  call.head.kind = WEFT_CALL_UNFINISHED;
}

// A call that was woken needlessly is one call, however many the thread makes to finish it.
void Stepper::follow_call(Thread& thread) {
  process::Thread& traced = thread.traced;
  if (thread.is_in_call() && !traced.is_restarting()) on_return(thread);
  if (thread.is_in_call()) return;
  if (traced.is_at_entry()) {
    const __ptrace_syscall_info& stop = traced.call_stop();
    on_entry(thread, stop.entry.nr, stop.entry.args, stop.arch == AUDIT_ARCH_I386);
  } else if (traced.is_restarting() && traced.registers().cs == kCodeSegment64) {
    // The attach has found it there.
    const auto call = process::SystemCall::shown_by(traced.pid, traced.tid, traced.registers());
    on_entry(thread, call.number, call.arguments, false);
  }
}

void Stepper::on_return(Thread& thread) {
  weft_call& call = thread.call;
  call.head.kind = WEFT_CALL_RETURNED;
  call.head.result = thread.traced.call_result();
  if (plan_.follows_children == 0 && call.head.result > 0 && starts_task(call.head) &&
      !thread.has_started_thread)
    state_.children_left_out++;
  copy_at_exit(plan_of(call), call);
  queue(call, WEFT_CALL_RETURNED);
  if (options_.at_exit) run_exit_hook(call.head);
}

void Stepper::run_exit_hook(weft_call_head head) {
  head.time_ns = monotonic_ns();
  const Bytes data = options_.at_exit(head, awaits_exec_);
  head.data_size = static_cast<uint32_t>(data.size());
  queue(head, data, !data.empty(), false);
}

Stepper::Thread& Stepper::add_child(pid_t tid) {
  const std::optional<process::TaskStatus> status = process::read_status(tid);
  process::Thread child(tid, status ? status->process : tid);
  child.note_options(trace_options());
  return threads_.try_emplace(tid, child).first->second;
}

void Stepper::on_fork(Thread& parent, pid_t child) {
  parent.has_started_thread = add_child(child).traced.pid != child;
  queue({.time_ns = monotonic_ns(),
         .result = child,
         .arguments = {parent.shared_with_child},
         .pid = parent.traced.pid,
         .tid = parent.traced.tid,
         .kind = WEFT_THREAD_FORKED},
        {}, false, plan_.follows_descriptors != 0);
}

// The thread that calls exec takes the id of its process.
void Stepper::on_exec(const Event& event) {
  awaits_exec_ = false;
  auto thread = threads_.extract(event.other);
  threads_.erase(event.tid);
  thread.key() = thread.mapped().traced.tid = event.tid;
  thread.mapped().has_executed = true;
  threads_.insert(std::move(thread));
}

void Stepper::on_end(pid_t tid) {
  const auto entry = threads_.extract(tid);
  Thread& thread = entry.mapped();
  if (thread.is_in_call()) queue(thread.call, WEFT_CALL_UNFINISHED);
  queue({.time_ns = monotonic_ns(), .pid = thread.traced.pid, .tid = tid, .kind = WEFT_THREAD_ENDED}, {},
        false, plan_.follows_descriptors != 0);
}

// To stay would change what the program does.
bool Stepper::must_let_go(Thread& thread) {
  process::Thread& traced = thread.traced;
  if (invites_other_tracer(traced)) {
    std::atomic_ref(state_.self_tracing_process).store(traced.pid);
    let_go_of_others(traced);
    return true;
  }
  const bool has_executed = std::exchange(thread.has_executed, false);
  const bool is_privileged = has_executed ? process::repeats_exec_for_privileges(traced)
                                          : process::executes_unreadable_privileged_program(traced);
  if (is_privileged) std::atomic_ref(state_.privileged_process).store(traced.pid);
  const bool is_stranger =
      has_executed && options_.selection.is_only_by_name() && !options_.selection.matches(traced.pid);
  state_.children_left_out += is_stranger ? 1 : 0;
  return is_privileged || is_stranger;
}

void Stepper::let_go_of_others(const process::Thread& staying) {
  std::vector<process::Thread> others;
  for (const auto& [tid, thread] : threads_) {
    if (thread.traced.pid == staying.pid && tid != staying.tid) others.push_back(thread.traced);
  }
  for (const process::Thread& thread : others) on_end(thread.tid);
  process::let_go_at_once(others, waiter_);
}

void Stepper::handle(const Event& event) {
  if (event.kind == Event::Kind::gone) return on_end(event.tid);
  if (event.kind == Event::Kind::executed) on_exec(event);
  Thread& thread = threads_.at(event.tid);
  process::Thread& traced = thread.traced;
  traced.note_stop(event);
  if (event.kind == Event::Kind::signal) {
    traced.pending_signal = traced.signal_info();
    traced.end_call_for_handler();
  }
  // A clone without a signal at its end is reported even if it is a process.
  bool lets_go = !chosen_.contains(traced.pid) && plan_.follows_children == 0;
  if (event.kind == Event::Kind::spawned || event.kind == Event::Kind::vforked) {
    on_fork(thread, event.other);
  } else if (event.kind != Event::Kind::executed && !lets_go) {
    follow_call(thread);
    lets_go = must_let_go(thread);
  }
  if (!lets_go && traced.resume_if_starved_by_timer()) return;
  if (!lets_go) return traced.resume();
  traced.detach();
  on_end(event.tid);
}

// A child's reports stay queued until its parent has reported it. Returns whether there was anything to do.
bool Stepper::answer_a_stop() {
  const auto is_known = [this](const Event& event) { return threads_.contains(event.known_as()); };
  if (const std::optional<Event> event = waiter_.wait(is_known, 0)) {
    handle(*event);
    return true;
  }
  const auto may_report_child = [](const auto& entry) {
    return entry.second.is_in_call() && starts_task(entry.second.call.head);
  };
  if (waiter_.queued() == 0 || std::ranges::any_of(threads_, may_report_child)) return false;
  // Its parent was killed first.
  const Event orphan = *waiter_.take([](const Event&) { return true; });
  add_child(orphan.known_as());
  handle(orphan);
  return true;
}

// Returns false once weft wants no more.
bool Stepper::keep_up() {
  const uint64_t now = monotonic_ns();
  if (now < next_send_ns_ && pending_.size() < options_.buffer_size / 2) return true;
  next_send_ns_ = now + kSendIntervalNs;
  for (auto& [tid, thread] : threads_) {
    if (thread.call.head.kind != WEFT_CALL_UNFINISHED || thread.call.head.entry_ns + kLongCallNs > now)
      continue;
    if (!std::exchange(thread.was_reported_waiting, true)) queue(thread.call, WEFT_CALL_WAITING);
  }
  const ssize_t sent = send(socket_, pending_.data(), pending_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  pending_.erase(pending_.begin(), pending_.begin() + std::max<ssize_t>(sent, 0));
  if (pending_.empty()) std::atomic_ref(state_.complete_until_ns).store(now);
  pid_t added = 0;
  ssize_t count = 0;
  while ((count = recv(socket_, &added, sizeof added, MSG_DONTWAIT)) == sizeof added) attach(added);
  return count < 0 && errno == EAGAIN;
}

void Stepper::sleep(uint64_t longest_ns, short socket_events) {
  if (waiter_.sleep({socket_, socket_events}, longest_ns)) next_send_ns_ = 0;
}

void Stepper::run() {
  while (keep_up() && (!threads_.empty() || waiter_.queued() != 0 || options_.selection.waits)) {
    const uint64_t longest_ns = std::min(kPauseNs, process::wake_overdue_calls().value_or(kPauseNs));
    if (options_.wait_when_full && is_full()) {
      sleep(longest_ns, POLLIN | POLLOUT);
    } else if (!answer_a_stop()) {
      sleep(std::min(longest_ns, waiter_.ns_until_scan().value_or(kPauseNs)), POLLIN);
    }
  }
}

void Stepper::leave() {
  std::map<pid_t, process::Thread> rest;
  for (const auto& [tid, thread] : threads_) rest.try_emplace(tid, thread.traced);
  threads_.clear();
  process::linger(std::move(rest), waiter_);
}

void Stepper::send_rest() {
  for (auto& [tid, thread] : threads_) {
    if (thread.call.head.kind == WEFT_CALL_UNFINISHED) queue(thread.call, WEFT_CALL_UNFINISHED);
  }
  // The target is let go next, and that must not wait for weft to read.
  if (pending_.empty()) return;
  const pid_t sender = fork();
  if (sender <= 0) std::ignore = write_all(socket_, pending_);
  if (sender == 0) _exit(0);
}

}  // namespace

void run_stepper(const weft_capture_plan& plan, const StepperOptions& options, int socket,
                 StepperState& state) {
  process::isolate_tracer_process(socket);
  Stepper stepper(plan, options, 0, state);
  Bytes failures;
  for (const int32_t pid : options.pids) append(failures, bytes_of(stepper.attach(pid)));
  if (write_all(0, failures)) {
    stepper.run();
    stepper.send_rest();
  }
  stepper.leave();
  _exit(0);
}

}  // namespace weft::capture

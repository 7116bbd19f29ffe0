#include "recipes/syscalls/stepper.h"

#include <linux/audit.h>
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <map>

#include "process/proc_files.h"
#include "process/seccomp.h"
#include "process/thread.h"
#include "recipes/syscalls/remote_copies.h"
#include "recipes/tracer_process.h"

namespace weft::recipes {
namespace {

constexpr int kSyscallStop = SIGTRAP | 0x80;
constexpr int kPauseMs = 10;
constexpr uint64_t kLongestReleaseNs = 1'000'000'000;
constexpr useconds_t kReleasePollUs = 100;
constexpr uint64_t kSendIntervalNs = 2'000'000;

// The first list has the numbers of the 32-bit ABI.
bool starts_task(const weft_call_head& call) {
  const auto numbers = call.is_32_bit != 0
                           ? std::array<uint32_t, 4>{2, 190, 120, SYS_clone3}
                           : std::array<uint32_t, 4>{SYS_fork, SYS_vfork, SYS_clone, SYS_clone3};
  return std::ranges::count(numbers, call.number) != 0;
}

// For a thread that has been interrupted. Returns whether it is traced no longer.
bool detach_outside_call(pid_t tid, pid_t pid) {
  int status = 0;
  const pid_t reported = waitpid(tid, &status, __WALL | WNOHANG);
  if (reported <= 0 || !WIFSTOPPED(status)) return reported != 0;
  process::Thread thread(tid, pid);
  __ptrace_syscall_info info{};
  if (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) > 0 && info.op == PTRACE_SYSCALL_INFO_ENTRY) {
    thread.interrupt();
    thread.run(PTRACE_SYSCALL);
    return false;
  }
  const int signal = WSTOPSIG(status);
  thread.note_stop({tid, process::Event::Kind::signal, signal});
  if (process::restart_is_at_risk(tid, thread.registers())) process::repeat_call_instead(thread.registers());
  thread.run(PTRACE_DETACH, status >> 16 == 0 && signal != kSyscallStop ? signal : 0);
  return true;
}

class Stepper {
 public:
  Stepper(const weft_capture_plan& plan, const StepperOptions& options, int socket, StepperState& state)
      : plan_(plan), options_(options), socket_(socket), state_(state), awaits_exec_(options.is_launched) {}

  // Returns errno.
  int attach();
  void run();
  void release_filtered_threads();
  void send_rest();

 private:
  struct Thread {
    weft_call call{};
    int32_t pid = 0;
    uint64_t shared_with_child = 0;
    bool was_reported_waiting = false;
    bool has_started_thread = false;         // in this call
    std::optional<process::Thread> wakened;  // from its first stop that is not at a system call
  };

  [[nodiscard]] const weft_call_plan& plan_of(const weft_call& call) const {
    return *weft_plan_of(&plan_, call.head.number, call.head.is_32_bit);
  }
  [[nodiscard]] bool is_full() const { return pending_.size() >= options_.buffer_size; }
  void on_status(pid_t tid, int status);
  void on_syscall_stop(pid_t tid, Thread& thread);
  void on_entry(pid_t tid, Thread& thread, const __ptrace_syscall_info& info);
  void run_exit_hook(weft_call_head head);
  void on_fork(pid_t tid, Thread& parent);
  void on_exec(pid_t pid);
  void on_end(pid_t tid);
  void queue(weft_call& call, uint8_t kind);
  void queue(weft_call_head head, ByteView data, bool is_wanted, bool changes_descriptors);
  bool keep_up();

  const weft_capture_plan& plan_;
  const StepperOptions& options_;
  int socket_;
  StepperState& state_;
  bool awaits_exec_;
  std::map<pid_t, Thread> threads_;
  std::map<pid_t, int> early_statuses_;  // of children whose parents have yet to report them
  Bytes pending_;
  uint32_t lost_changes_ = 0;
  uint64_t next_send_ns_ = 0;
};

int Stepper::attach() {
  const long flags = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                     (plan_.follows_children != 0 ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
  int failure = ESRCH;
  // A thread that is not yet seized can start another.
  for (size_t count = SIZE_MAX; count != threads_.size();) {
    count = threads_.size();
    for (const pid_t tid : process::list_threads(options_.pid)) {
      if (threads_.contains(tid)) continue;
      if (ptrace(PTRACE_SEIZE, tid, 0, flags) != 0) {
        failure = errno;
        continue;
      }
      ptrace(PTRACE_INTERRUPT, tid, 0, 0);
      threads_[tid].pid = options_.pid;
    }
  }
  return threads_.empty() ? failure : 0;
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

void Stepper::on_entry(pid_t tid, Thread& thread, const __ptrace_syscall_info& info) {
  weft_call& call = thread.call;
  call.head = {.pid = thread.pid,
               .tid = tid,
               .number = static_cast<uint32_t>(info.entry.nr),
               .is_32_bit = info.arch == AUDIT_ARCH_I386};
  std::ranges::copy(info.entry.args, call.head.arguments);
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

void Stepper::on_syscall_stop(pid_t tid, Thread& thread) {
  __ptrace_syscall_info info{};
  if (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) <= 0) return;
  if (info.op == PTRACE_SYSCALL_INFO_ENTRY) return on_entry(tid, thread, info);
  weft_call& call = thread.call;
  if (info.op != PTRACE_SYSCALL_INFO_EXIT || call.head.kind != WEFT_CALL_UNFINISHED) return;
  call.head.kind = WEFT_CALL_RETURNED;
  call.head.result = info.exit.rval;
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

void Stepper::on_fork(pid_t tid, Thread& parent) {
  unsigned long message = 0;
  if (ptrace(PTRACE_GETEVENTMSG, tid, 0, &message) != 0) return;
  const auto child = static_cast<pid_t>(message);
  const std::optional<process::TaskStatus> status = process::read_status(child);
  threads_[child].pid = status ? status->process : child;
  parent.has_started_thread = threads_[child].pid != child;
  queue({.time_ns = monotonic_ns(),
         .result = child,
         .arguments = {parent.shared_with_child},
         .pid = parent.pid,
         .tid = tid,
         .kind = WEFT_THREAD_FORKED},
        {}, false, plan_.follows_descriptors != 0);
  if (const auto early = early_statuses_.extract(child)) on_status(child, early.mapped());
}

// The thread that calls exec takes the id of its process.
void Stepper::on_exec(pid_t pid) {
  awaits_exec_ = false;
  unsigned long former = 0;
  if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &former) != 0) return;
  if (const auto thread = threads_.extract(static_cast<pid_t>(former))) threads_[pid] = thread.mapped();
}

void Stepper::on_end(pid_t tid) {
  const auto thread = threads_.extract(tid);
  weft_call& call = thread.mapped().call;
  const bool was_killed_in_call = call.head.kind == WEFT_CALL_UNFINISHED;
  if (was_killed_in_call) queue(call, WEFT_CALL_UNFINISHED);
  queue({.time_ns = monotonic_ns(), .pid = thread.mapped().pid, .tid = tid, .kind = WEFT_THREAD_ENDED}, {},
        false, plan_.follows_descriptors != 0);
  if (!was_killed_in_call) return;
  // It may have made a child, which it will never report.
  for (const auto& [child, status] : std::exchange(early_statuses_, {})) {
    const std::optional<process::TaskStatus> task = process::read_status(child);
    if (!WIFSTOPPED(status) || !task) continue;
    threads_[child].pid = task->process;
    on_status(child, status);
  }
}

void Stepper::on_status(pid_t tid, int status) {
  const int event = status >> 16;
  if (event == PTRACE_EVENT_EXEC) on_exec(tid);
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return void(early_statuses_[tid] = status);
  if (!WIFSTOPPED(status)) return on_end(tid);
  // A clone without a signal at its end is reported even if it is a process.
  if (found->second.pid != options_.pid && plan_.follows_children == 0) {
    ptrace(PTRACE_DETACH, tid, 0, 0);
    return on_end(tid);
  }
  const int signal = WSTOPSIG(status);
  if (signal == kSyscallStop) on_syscall_stop(tid, found->second);
  if (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) {
    on_fork(tid, found->second);
  }
  // Job control has stopped it, and it must stay so.
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) return void(ptrace(PTRACE_LISTEN, tid, 0, 0));
  if (signal == kSyscallStop || (event != 0 && event != PTRACE_EVENT_STOP))
    return void(ptrace(PTRACE_SYSCALL, tid, 0, 0));
  // The attach, or a signal that the program ignores, may have woken a call that must not fail for it.
  std::optional<process::Thread>& wakened = found->second.wakened;
  if (!wakened || wakened->tid != tid) wakened.emplace(tid, found->second.pid);
  wakened->note_stop({tid, process::Event::Kind::signal, signal});
  if (process::restart_is_at_risk(tid, wakened->registers()))
    process::repeat_call_instead(wakened->registers());
  wakened->run(PTRACE_SYSCALL, event == 0 ? signal : 0);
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
  char byte = 0;
  return recv(socket_, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

// It returns only when each stop that it has taken is answered, so no signal is lost when the process exits.
void Stepper::run() {
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  std::array<pollfd, 2> sources = {{{socket_, POLLIN}, {signalfd(-1, &children, SFD_NONBLOCK), POLLIN}}};
  while (keep_up()) {
    int status = 0;
    const bool must_wait = options_.wait_when_full && is_full();
    const pid_t tid = must_wait ? 0 : waitpid(-1, &status, __WALL | WNOHANG);
    if (tid < 0) return;
    if (tid > 0) {
      on_status(tid, status);
      continue;
    }
    sources[0].events = must_wait ? POLLIN | POLLOUT : POLLIN;
    poll(sources.data(), sources.size(), kPauseMs);
    if (sources[0].revents != 0) next_send_ns_ = 0;
    signalfd_siginfo ignored;
    std::ignore = ::read(sources[1].fd, &ignored, sizeof ignored);
  }
}

// If the tracer exits while a thread is stopped at the entry of a call, the kernel wakes that call, and may
// go on with `restart_syscall`. A thread that is inside a call cannot get that far.
void Stepper::release_filtered_threads() {
  std::vector<pid_t> awaited;
  for (const auto& [tid, thread] : threads_) {
    if (thread.call.head.kind == WEFT_CALL_UNFINISHED || !process::has_unknown_filter(tid)) continue;
    const std::optional<process::TaskStatus> status = process::read_status(tid);
    if (status && !status->is_dead() && ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0) awaited.push_back(tid);
  }
  for (const uint64_t deadline = monotonic_ns() + kLongestReleaseNs;
       !awaited.empty() && monotonic_ns() < deadline; usleep(kReleasePollUs))
    std::erase_if(awaited, [&](pid_t tid) { return detach_outside_call(tid, threads_.at(tid).pid); });
}

void Stepper::send_rest() {
  for (auto& [tid, thread] : threads_) {
    if (thread.call.head.kind == WEFT_CALL_UNFINISHED) queue(thread.call, WEFT_CALL_UNFINISHED);
  }
  // The kernel lets go of the target when its tracer exits, and that must not wait for weft to read.
  if (!pending_.empty() && fork() <= 0) std::ignore = write_all(socket_, pending_);
}

}  // namespace

void run_stepper(const weft_capture_plan& plan, const StepperOptions& options, int socket,
                 StepperState& state) {
  isolate_tracer_process(socket);
  Stepper stepper(plan, options, 0, state);
  const int failure = stepper.attach();
  if (write_all(0, bytes_of(failure)) && failure == 0) {
    stepper.run();
    stepper.release_filtered_threads();
    stepper.send_rest();
  }
  _exit(0);
}

}  // namespace weft::recipes

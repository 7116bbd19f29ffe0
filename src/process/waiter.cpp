#include "process/waiter.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/clock.h"

namespace weft::process {
namespace {

pid_t event_message(pid_t tid) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &message);
  return static_cast<pid_t>(message);
}

Event decode(pid_t tid, int status) {
  using Kind = Event::Kind;
  if (!WIFSTOPPED(status)) return {.tid = tid, .status = status};
  const int signal = WSTOPSIG(status);
  switch (status >> 16) {
    case PTRACE_EVENT_STOP:
      return {tid, Kind::interrupted, signal};
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
      return {tid, Kind::spawned, 0, event_message(tid)};
    case PTRACE_EVENT_VFORK:
      return {tid, Kind::vforked, 0, event_message(tid)};
    case PTRACE_EVENT_VFORK_DONE:
      return {tid, Kind::vfork_done};
    case PTRACE_EVENT_EXEC:
      return {tid, Kind::executed, 0, event_message(tid)};
    default:
      return signal == (SIGTRAP | 0x80) ? Event{tid, Kind::system_call} : Event{tid, Kind::signal, signal};
  }
}

}  // namespace

bool Waiter::reap(pid_t which, int options) {
  int status = 0;
  const pid_t tid = waitpid(which, &status, __WALL | options);
  if (tid <= 0) return false;
  if (status >> 16 != PTRACE_EVENT_EXIT) {
    queue_.push_back(decode(tid, status));
    return true;
  }
  status = event_message(tid);
  if (on_exit) on_exit(tid, status);
  // It runs no more of the program, and others may be waiting for its end.
  ptrace(PTRACE_DETACH, tid, nullptr, nullptr);
  queue_.push_back({.tid = tid, .status = status});
  return true;
}

void Waiter::collect() {
  while (reap(-1, WNOHANG)) {
  }
}

std::optional<Event> Waiter::take(const Filter& wanted) {
  const auto found = std::ranges::find_if(queue_, wanted);
  if (found == queue_.end()) return std::nullopt;
  const Event event = *found;
  queue_.erase(found);
  return event;
}

std::optional<Event> Waiter::wait(const Filter& wanted, uint64_t deadline_ns) {
  return await(wanted, deadline_ns) ? take(wanted) : std::nullopt;
}

bool Waiter::await_report(pid_t tid, uint64_t deadline_ns) {
  return await([tid](const Event& event) { return event.tid == tid; }, deadline_ns);
}

bool Waiter::await(const Filter& wanted, uint64_t deadline_ns) {
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  while (true) {
    if (std::ranges::any_of(queue_, wanted)) return true;
    if (reap(-1, WNOHANG)) continue;
    const uint64_t now = monotonic_ns();
    if (now >= deadline_ns) return false;
    const auto left = static_cast<int64_t>(deadline_ns - now);
    const timespec timeout{left / 1'000'000'000, left % 1'000'000'000};
    sigtimedwait(&child_signal, nullptr, &timeout);
  }
}

Event Waiter::wait_for(pid_t tid) {
  while (true) {
    const auto found = std::ranges::find(queue_, tid, &Event::tid);
    if (found != queue_.end()) {
      const Event event = *found;
      if (event.kind == Event::Kind::gone || event.kind == Event::Kind::executed)
        return {tid, Event::Kind::gone};
      queue_.erase(found);
      return event;
    }
    errno = 0;
    if (reap(tid, WNOHANG)) continue;
    if (errno == ECHILD || !reap(-1, 0)) queue_.push_back({tid, Event::Kind::gone});
  }
}

}  // namespace weft::process

#include "process/waiter.h"

#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/clock.h"
#include "base/timespec.h"

namespace weft::process {
namespace {

// A scan that takes longer is followed by a rest of some times its length.
constexpr uint64_t kCheapScanNs = 20'000;
constexpr uint64_t kRestPerScan = 6;
constexpr uint64_t kLongestRestNs = 3'000'000;
constexpr size_t kMostReportsByScans = 16;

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

Waiter::Waiter() {
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  child_signals_ = Descriptor(signalfd(-1, &child_signal, SFD_NONBLOCK));
}

bool Waiter::sleep(pollfd socket, std::optional<uint64_t> longest_ns) {
  std::array<pollfd, 2> sources = {{{child_signals_.get(), POLLIN, 0}, socket}};
  const timespec timeout = to_timespec(longest_ns.value_or(0));
  const uint64_t began = monotonic_ns();
  ppoll(sources.data(), sources.size(), longest_ns ? &timeout : nullptr, nullptr);
  note_sleep(began, longest_ns, sources[0].revents != 0);
  if (signalfd_siginfo info{}; sources[0].revents != 0 && read(child_signals_.get(), &info, sizeof info) > 0)
    note_child_signal(static_cast<pid_t>(info.ssi_pid));
  return sources[1].revents != 0;
}

bool Waiter::reap(pid_t which, int options) {
  int status = 0;
  const pid_t tid = waitpid(which, &status, __WALL | options);
  if (tid <= 0) return false;
  if (status >> 16 != PTRACE_EVENT_EXIT) {
    queue_.emplace_back(decode(tid, status)).since_ns = nothing_left_at_ns_;
    return true;
  }
  status = event_message(tid);
  if (on_exit) on_exit(tid, status);
  // It runs no more of the program, and others may be waiting for its end.
  ptrace(PTRACE_DETACH, tid, nullptr, nullptr);
  queue_.push_back({.tid = tid, .status = status});
  return true;
}

bool Waiter::scan() {
  const uint64_t start = monotonic_ns();
  owes_scan_ = reap(-1, WNOHANG);
  if (owes_scan_) return true;
  // The lower of two, since the keeper may have lost its CPU meanwhile.
  const uint64_t end = monotonic_ns();
  const uint64_t cost = std::min(end - start, std::exchange(last_scan_cost_ns_, end - start));
  scan_interval_ns_ = cost < kCheapScanNs ? 0 : std::min(kRestPerScan * cost, kLongestRestNs);
  next_scan_ns_ = end + scan_interval_ns_;
  nothing_left_at_ns_ = start;
  return false;
}

void Waiter::collect() {
  while (scan()) {
  }
}

void Waiter::collect_from(pid_t tid) { reap(tid, WNOHANG); }

// A report ends the sleep at once, unless the tracer itself has been kept from running.
void Waiter::note_sleep(uint64_t began_ns, std::optional<uint64_t> timeout_ns, bool ended_by_signal) {
  if (owes_scan_) return;
  const uint64_t now = monotonic_ns();
  nothing_left_at_ns_ =
      ended_by_signal ? nothing_left_at_ns_ + std::min(now - began_ns, timeout_ns.value_or(UINT64_MAX)) : now;
}

void Waiter::note_child_signal(pid_t sender) {
  owes_scan_ = true;
  if (scan_interval_ns_ != 0 && sender > 0) collect_from(sender);
}

std::optional<uint64_t> Waiter::ns_until_scan() const {
  if (!owes_scan_) return std::nullopt;
  return next_scan_ns_ - std::min(next_scan_ns_, monotonic_ns());
}

bool Waiter::collect_signalled() {
  if (ns_until_scan() != 0) return true;
  for (size_t count = 0; scan(); count++) {
    if (scan_interval_ns_ != 0 && count == kMostReportsByScans) return false;
  }
  return true;
}

std::optional<Event> Waiter::take(const Filter& wanted) {
  const auto found = std::ranges::find_if(queue_, wanted);
  if (found == queue_.end()) return std::nullopt;
  const Event event = *found;
  queue_.erase(found);
  return event;
}

std::optional<Event> Waiter::wait(const Filter& wanted, uint64_t deadline_ns, pid_t likely) {
  return await(wanted, deadline_ns, likely) ? take(wanted) : std::nullopt;
}

bool Waiter::await_report(pid_t tid, uint64_t deadline_ns) {
  return await([tid](const Event& event) { return event.tid == tid; }, deadline_ns, tid);
}

bool Waiter::await(const Filter& wanted, uint64_t deadline_ns, pid_t likely) {
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  while (true) {
    if (std::ranges::any_of(queue_, wanted)) return true;
    if (likely != 0 && reap(likely, WNOHANG)) continue;
    const uint64_t now = monotonic_ns();
    if (now >= next_scan_ns_ && scan()) {
      next_scan_ns_ = now + scan_interval_ns_;
      continue;
    }
    if (now >= deadline_ns) return false;
    const uint64_t left = std::min(deadline_ns - now, ns_until_scan().value_or(INT64_MAX));
    const timespec timeout = to_timespec(left);
    siginfo_t info{};
    const bool is_signalled = sigtimedwait(&child_signal, &info, &timeout) == SIGCHLD;
    note_sleep(now, left, is_signalled);
    if (is_signalled) note_child_signal(info.si_pid);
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
    if (errno != ECHILD && scan_interval_ns_ != 0) {
      await_report(tid, monotonic_ns() + kLongestRestNs);
      continue;
    }
    if (errno == ECHILD || !reap(-1, 0)) queue_.push_back({tid, Event::Kind::gone});
  }
}

}  // namespace weft::process

#include "process/probe_run.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kLongestPatienceNs = 500'000'000;
constexpr uint64_t kLongestProbeNs = 200'000'000;
constexpr uint32_t kMostLostCalls = 100;

}  // namespace

ProbeRun::~ProbeRun() {
  if (mask_) thread_.set_signal_mask(*mask_);
  for (const int signal : put_off_) thread_.send_signal(signal);
}

Event ProbeRun::next_stop(int signal) {
  if (thread_.pending_signal && !mask_) {
    mask_ = thread_.signal_mask();
    thread_.set_signal_mask(~kProbeSignals);
  }
  thread_.run(PTRACE_SYSEMU, signal);
  if (!waiter_.await_report(thread_.tid, monotonic_ns() + patience_ns_)) {
    thread_.interrupt();
    patience_ns_ = std::min(2 * patience_ns_, kLongestPatienceNs);
    const uint64_t user_time = user_time_ns(thread_.pid, thread_.tid);
    if (!first_user_time_ns_) first_user_time_ns_ = user_time;
    spent_ns_ = user_time - std::min(user_time, *first_user_time_ns_);
  }
  const Event event = waiter_.wait_for(thread_.tid);
  if (event.kind != Event::Kind::gone) thread_.note_stop(event);
  return event;
}

std::optional<siginfo_t> ProbeRun::run() {
  bool has_sent_trap = false;
  for (int signal = 0;;) {
    const Event event = next_stop(std::exchange(signal, 0));
    if (event.kind == Event::Kind::gone) return std::nullopt;
    // The kernel skips the call, which may be the program's own if the thread has missed its wait.
    if (event.kind == Event::Kind::system_call) step_back_before_call(thread_.registers());
    if (event.kind != Event::Kind::signal) {
      // Only a signal-delivery stop can pass a signal on.
      if (thread_.pending_signal && !std::exchange(has_sent_trap, true)) thread_.send_signal(SIGTRAP);
      if (thread_.pending_signal) continue;
      if (event.kind == Event::Kind::interrupted) return std::nullopt;
      thread_.interrupt();
      continue;
    }
    const siginfo_t info = thread_.signal_info();
    if (is_raised_by_cpu(info)) return info;
    if (event.signal == SIGSTOP) {
      signal = SIGSTOP;
    } else if (!thread_.pending_signal) {
      thread_.pending_signal = info;
      return std::nullopt;
    } else if (info.si_code == SI_TKILL && info.si_pid == getpid() && event.signal == SIGTRAP) {
      return std::nullopt;
    } else {
      put_off_.push_back(event.signal);
      if (event.signal == SIGTRAP) return std::nullopt;  // it may have absorbed the keeper's
    }
  }
}

void ProbeRun::replace_pending_signal(const siginfo_t& info) {
  if (thread_.pending_signal) put_off_.push_back(thread_.pending_signal->si_signo);
  thread_.pending_signal = info;
}

bool ProbeRun::is_hopeless() const { return lost_calls_ > kMostLostCalls || spent_ns_ > kLongestProbeNs; }

}  // namespace weft::process

#include "process/queued_signals.h"

#include <array>

#include "base/clock.h"
#include "process/proc_files.h"
#include "process/thread.h"

namespace weft::process {
namespace {

constexpr uint64_t kIgnoredByDefault =
    signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
// With more threads than this, a tenth of the tracer's time is the most that searches take.
constexpr size_t kThreadsOfSlowSearch = 200;

uint64_t unblocked_signals_in(pid_t tid, uint32_t queue) {
  std::array<siginfo_t, 16> queued;
  __ptrace_peeksiginfo_args window{.off = 0, .flags = queue, .nr = queued.size()};
  const long count = ptrace(PTRACE_PEEKSIGINFO, tid, &window, queued.data());
  uint64_t blocked = 0;
  if (count <= 0 || ptrace(PTRACE_GETSIGMASK, tid, sizeof blocked, &blocked) != 0) return 0;
  uint64_t signals = 0;
  for (const siginfo_t& info : std::span(queued).first(static_cast<size_t>(count)))
    signals |= signal_bit(info.si_signo);
  return signals & ~blocked;
}

}  // namespace

bool has_queued_signal(pid_t tid) {
  return unblocked_signals_in(tid, 0) != 0 || unblocked_signals_in(tid, PTRACE_PEEKSIGINFO_SHARED) != 0;
}

void stop_those_woken_in_its_place(pid_t pid, pid_t tid) {
  static uint64_t next_search_ns = 0;
  const uint64_t queued = unblocked_signals_in(tid, PTRACE_PEEKSIGINFO_SHARED);
  if (queued == 0 || monotonic_ns() < next_search_ns) return;
  const TaskStatus status = read_status(tid).value_or(TaskStatus{});
  if ((queued & (status.ignored_signals | (kIgnoredByDefault & ~status.caught_signals))) == 0) return;

  const uint64_t start_ns = monotonic_ns();
  const std::vector<pid_t> threads = list_threads(pid);
  for (const pid_t other : threads) {
    if (other != tid && read_status(other).value_or(TaskStatus{}).state == 'R')
      ptrace(PTRACE_INTERRUPT, other, nullptr, nullptr);
  }
  if (threads.size() > kThreadsOfSlowSearch) next_search_ns = start_ns + 10 * (monotonic_ns() - start_ns);
}

}  // namespace weft::process

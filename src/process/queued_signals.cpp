#include "process/queued_signals.h"

#include <array>
#include <bit>
#include <map>

#include "base/clock.h"
#include "process/proc_files.h"
#include "process/thread.h"

namespace weft::process {
namespace {

constexpr uint64_t kIgnoredByDefault =
    signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
constexpr uint64_t kBurstLastsNs = 50'000'000;
// To interrupt more would hold the thread for too long.
constexpr size_t kMostThreadsInterrupted = 1000;

std::map<pid_t, uint64_t> burst_ends_ns;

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

// Returns whether there are any.
bool interrupt_others(pid_t pid, pid_t tid) {
  const std::vector<pid_t> threads = list_threads(pid);
  for (const pid_t other : threads) {
    if (other != tid && threads.size() <= kMostThreadsInterrupted)
      ptrace(PTRACE_INTERRUPT, other, nullptr, nullptr);
  }
  return threads.size() > 1;
}

}  // namespace

bool has_queued_signal(pid_t tid) {
  return unblocked_signals_in(tid, 0) != 0 || unblocked_signals_in(tid, PTRACE_PEEKSIGINFO_SHARED) != 0;
}

bool is_in_signal_burst(pid_t pid) {
  const auto found = burst_ends_ns.find(pid);
  return found != burst_ends_ns.end() && monotonic_ns() < found->second;
}

void look_for_signal_burst(pid_t pid, pid_t tid, bool was_woken) {
  const uint64_t queued = unblocked_signals_in(tid, PTRACE_PEEKSIGINFO_SHARED);
  if (std::popcount(queued) <= (was_woken ? 1 : 0)) return;
  const TaskStatus status = read_status(tid).value_or(TaskStatus{});
  if ((queued & (status.ignored_signals | (kIgnoredByDefault & ~status.caught_signals))) == 0) return;
  if (!is_in_signal_burst(pid) && !interrupt_others(pid, tid)) return;
  const uint64_t now = monotonic_ns();
  std::erase_if(burst_ends_ns, [&](const auto& entry) { return entry.second < now; });
  burst_ends_ns[pid] = now + kBurstLastsNs;
}

}  // namespace weft::process

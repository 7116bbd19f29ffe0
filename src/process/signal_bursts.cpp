#include "process/signal_bursts.h"

#include <bit>

#include "base/clock.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kIgnoredByDefault =
    signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
constexpr uint64_t kBurstLastsNs = 50'000'000;

std::map<pid_t, uint64_t> burst_ends_ns;

}  // namespace

bool is_in_signal_burst(pid_t pid) {
  const auto found = burst_ends_ns.find(pid);
  return found != burst_ends_ns.end() && monotonic_ns() < found->second;
}

void look_for_signal_burst(const Thread& stopped, std::map<pid_t, Thread>& threads) {
  if (threads.size() == 1) return;
  const uint64_t queued = stopped.queued_signals(PTRACE_PEEKSIGINFO_SHARED);
  // One that has woken this thread has woken no other.
  const bool was_woken = stopped.is_restarting() && stopped.call_stop().op == PTRACE_SYSCALL_INFO_EXIT;
  if (std::popcount(queued) <= (was_woken ? 1 : 0)) return;
  const TaskStatus status = read_status(stopped.tid).value_or(TaskStatus{});
  if ((queued & (status.ignored_signals | (kIgnoredByDefault & ~status.caught_signals))) == 0) return;
  if (status.threads == 1) return;
  for (auto& [tid, other] : threads) {
    if (other.pid == stopped.pid && other.runs_unwatched()) other.interrupt();
  }
  const uint64_t now = monotonic_ns();
  std::erase_if(burst_ends_ns, [&](const auto& entry) { return entry.second < now; });
  burst_ends_ns[stopped.pid] = now + kBurstLastsNs;
}

bool draws_signals(pid_t pid, pid_t tid) { return tid == pid || !list_children(pid, tid).empty(); }

}  // namespace weft::process

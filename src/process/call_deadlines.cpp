#include "process/call_deadlines.h"

#include <sys/ptrace.h>

#include <set>
#include <utility>

#include "base/clock.h"

namespace weft::process {
namespace {

std::set<std::pair<uint64_t, pid_t>> call_deadlines;

}  // namespace

void add_call_deadline(pid_t tid, uint64_t deadline_ns) { call_deadlines.emplace(deadline_ns, tid); }

void remove_call_deadline(pid_t tid, uint64_t deadline_ns) { call_deadlines.erase({deadline_ns, tid}); }

std::optional<uint64_t> wake_overdue_calls() {
  while (!call_deadlines.empty()) {
    const auto [deadline_ns, tid] = *call_deadlines.begin();
    if (const uint64_t now = monotonic_ns(); deadline_ns > now) return deadline_ns - now;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    call_deadlines.erase(call_deadlines.begin());
  }
  return std::nullopt;
}

}  // namespace weft::process

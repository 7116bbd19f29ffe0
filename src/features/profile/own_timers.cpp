#include "features/profile/own_timers.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace weft::profiling {

void OwnTimers::follow(const Observation& observation) {
  // A parent that loses its place gets one again at its next child.
  constexpr size_t kMostParents = 256;
  if (std::holds_alternative<Exited>(observation.what)) parents_.erase(observation.tid);
  const auto* fork = std::get_if<Forked>(&observation.what);
  if (fork == nullptr || parents_.contains(fork->parent_tid)) return;
  perf_event_attr nothing = event_of_nothing();
  nothing.disabled = 1;
  // It fails if the parent has ended, which needs no explaining.
  Descriptor event(static_cast<int>(
      syscall(SYS_perf_event_open, &nothing, fork->parent_tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return;
  if (parents_.size() == kMostParents) parents_.erase(parents_.begin());
  parents_.emplace(fork->parent_tid, std::move(event));
}

}  // namespace weft::profiling

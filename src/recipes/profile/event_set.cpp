#include "recipes/profile/event_set.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "kernel/perf_open.h"
#include "process/access.h"
#include "process/proc_files.h"

namespace weft::recipes::profiling {
namespace {

constexpr int kOpeningAttempts = 8;

}  // namespace

Result<void> EventSet::add(perf_event_attr attributes, int32_t tid, bool on_each_cpu) {
  const int cpus = on_each_cpu ? static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)) : 0;
  for (int cpu = on_each_cpu ? 0 : -1; cpu < cpus; cpu++) {
    Result<Descriptor> event = kernel::open_perf_event(attributes, tid, cpu);
    if (event) {
      events_.push_back({std::move(*event), cpu});
      continue;
    }
    // The thread has ended, or the CPU is off.
    if (kernel::errno_of(event.error()) != ESRCH && kernel::errno_of(event.error()) != ENODEV)
      return event.error();
  }
  return {};
}

Result<EventSet> EventSet::open(perf_event_attr attributes, const kernel::SourceContext& context,
                                Spread spread) {
  attributes.disabled = 1;
  EventSet set;
  if (context.pid == 0) {
    WEFT_TRY(set.add(attributes, -1, true));
    return set;
  }
  attributes.enable_on_exec = context.is_launched;
  attributes.inherit = 1;
  attributes.inherit_thread = !context.follow;
  // Nothing tells whether a thread that began meanwhile has inherited the event, and it must not get two.
  for (int attempt = 0; attempt < kOpeningAttempts && (attempt == 0 || set.doubtful_threads_ != 0);
       attempt++) {
    set = {};
    std::vector<pid_t> threads = process::list_threads(context.pid);
    for (const pid_t tid : threads) WEFT_TRY(set.add(attributes, tid, spread == Spread::per_thread_and_cpu));
    std::ranges::sort(threads);
    for (const pid_t tid : process::list_threads(context.pid)) {
      if (!std::ranges::binary_search(threads, tid)) set.doubtful_threads_++;
    }
  }
  if (set.events_.empty()) return process::explain_refusal(context.pid);
  return set;
}

void EventSet::set_enabled(bool enabled) const {
  for (const OpenEvent& event : events_)
    ioctl(event.descriptor.get(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

}  // namespace weft::recipes::profiling

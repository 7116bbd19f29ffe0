#include "kernel/perf/event_set.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "kernel/perf/open.h"
#include "process/access.h"
#include "process/proc_files.h"

namespace weft::kernel {
namespace {

constexpr int kOpeningAttempts = 8;

}  // namespace

void EventSet::choose_units(const perf_event_attr& attributes) {
  static const std::vector<CoreKind> kKinds = read_core_kinds();
  if (is_counted_by_cores(attributes, kKinds)) {
    for (const CoreKind& kind : kKinds) {
      std::optional<perf_event_attr> own = event_for(kind, attributes);
      if (own && open_perf_event(*own, 0, -1)) {
        units_.push_back({*own, kind.cpus});
      } else {
        cores_left_out_.push_back(kind.name);
      }
    }
  }
  if (!units_.empty()) return;
  // If no kind took it, opening it as it is says why.
  units_.push_back({attributes});
  cores_left_out_.clear();
}

Result<void> EventSet::add(int32_t tid, bool on_each_cpu) {
  const int cpus = on_each_cpu ? static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)) : 0;
  for (size_t index = 0; index < units_.size(); index++) {
    Unit& unit = units_[index];
    for (int cpu = on_each_cpu ? 0 : -1; cpu < cpus; cpu++) {
      if (on_each_cpu && !unit.cpus.empty() && !unit.cpus.contains(cpu)) continue;
      Result<Descriptor> event = open_perf_event(unit.attributes, tid, cpu);
      if (event) {
        events_.push_back({std::move(*event), cpu, index});
        continue;
      }
      // The thread has ended, or the CPU is off.
      if (errno_of(event.error()) != ESRCH && errno_of(event.error()) != ENODEV) return event.error();
    }
  }
  return {};
}

// Nothing tells whether a thread or a child that began meanwhile has inherited the event, and it must not get
// two.
Result<void> EventSet::add_threads_of(int32_t pid) {
  const auto list_tasks = [&] {
    const std::vector<pid_t> threads = process::list_threads(pid);
    std::set<pid_t> tasks(threads.begin(), threads.end());
    for (const pid_t tid : follows_ ? threads : std::vector<pid_t>())
      std::ranges::copy(process::list_children(pid, tid), std::inserter(tasks, tasks.end()));
    return tasks;
  };
  const size_t first = events_.size();
  std::set<pid_t> before;
  size_t doubtful = 0;
  Result<void> added;
  for (int attempt = 0; attempt < kOpeningAttempts && (attempt == 0 || doubtful != 0); attempt++) {
    events_.resize(first);
    before = list_tasks();
    for (const pid_t tid : process::list_threads(pid)) {
      if (added && before.contains(tid)) added = add(tid, spread_ == Spread::per_thread_and_cpu);
    }
    doubtful = added ? static_cast<size_t>(std::ranges::count_if(
                           list_tasks(), [&](pid_t task) { return !before.contains(task); }))
                     : 0;
  }
  if (added && events_.size() == first) added = process::explain_refusal(pid);
  if (!added) events_.resize(first);
  if (added && follows_) earlier_children_.merge(before);
  doubtful_threads_ += doubtful;
  return added;
}

Result<EventSet> EventSet::open(perf_event_attr attributes, const EventTargets& context, Spread spread) {
  EventSet set;
  set.spread_ = spread;
  set.is_inherited_ = !context.all_processes;
  set.follows_ = context.follow;
  attributes.disabled = 1;
  attributes.enable_on_exec = context.is_launched && set.is_inherited_;
  attributes.inherit = set.is_inherited_;
  attributes.inherit_thread = set.is_inherited_ && !context.follow && can_leave_out_children();
  set.choose_units(attributes);
  if (context.all_processes) WEFT_TRY(set.add(-1, true));
  // On weft itself, to learn now what the kernel will say to the event.
  if (!context.all_processes && context.pids.empty())
    WEFT_TRY(open_perf_event(set.units_.front().attributes, 0, -1));
  std::vector<std::pair<int32_t, Error>> refusals;
  for (const int32_t pid : context.pids) {
    const Result<void> added = set.add_threads_of(pid);
    if (added) continue;
    // Its caller may try another form of the event, or another way.
    if (set.events_.empty() && (pid == context.pids.back() || errno_of(added.error()) == EINVAL))
      return added.error();
    refusals.emplace_back(pid, added.error());
  }
  for (auto& [pid, cause] : refusals) WEFT_TRY(context.leave_out(pid, std::move(cause)));
  return set;
}

Result<std::span<const OpenEvent>> EventSet::add_process(int32_t pid) {
  const size_t first = events_.size();
  WEFT_TRY(add_threads_of(pid));
  return events().subspan(first);
}

// An event's reading includes those of the threads that have inherited it.
CounterReading EventSet::read_count() const {
  std::vector<CounterReading> by_unit(units_.size());
  for (const OpenEvent& event : events_) {
    CounterReading one;
    if (::read(event.descriptor.get(), &one, sizeof one) == sizeof one)
      by_unit[event.unit] = by_unit[event.unit] + one;
  }
  if (!is_inherited_) return std::accumulate(by_unit.begin(), by_unit.end(), CounterReading());
  CounterReading sum = add_up_kinds(by_unit);
  // Time on the other cores is no turn that it has missed, so it must not be scaled up.
  if (!cores_left_out_.empty()) sum.enabled_ns = sum.running_ns;
  return sum;
}

// An event hangs up once its thread, and all that have inherited it, have ended.
bool EventSet::has_live_thread() const {
  return std::ranges::any_of(events_, [](const OpenEvent& event) {
    pollfd end{event.descriptor.get(), 0, 0};
    return ::poll(&end, 1, 0) == 0;
  });
}

void EventSet::set_enabled(bool enabled) const {
  for (const OpenEvent& event : events_)
    ioctl(event.descriptor.get(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

}  // namespace weft::kernel

#include "process/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/overloaded.h"
#include "process/call_deadlines.h"
#include "process/channel.h"
#include "process/kernel_windows.h"
#include "process/lingering.h"
#include "process/proc_files.h"
#include "process/target.h"

namespace weft::process {
namespace {

// A parent reports its child well within this time, unless it was killed in the middle of fork.
constexpr uint64_t kOrphanAfterNs = 100'000'000;

class Keeper {
 public:
  Keeper(Descriptor socket, pid_t front_end);
  [[noreturn]] void run();

 private:
  void serve(Request& request);
  Result<std::vector<uint64_t>> seize(const Seize& request);
  void adopt(const Thread& thread, TargetId parent, bool forked);
  template <typename Work>
  void reply_for(TargetId id, Work work);
  Target& add_target(pid_t pid);
  Target* find(TargetId id);
  Target* owner_of(const Event& event);
  bool handle_events();
  bool release_orphans();
  std::optional<uint64_t> look_after_targets();

  Channel channel_;
  pid_t front_end_;
  TargetHost host_;
  std::map<TargetId, Target> targets_;
  // With the time since when. Each is kept a little longer, for the orphans that it may have left.
  std::map<TargetId, uint64_t> forgotten_;
  std::optional<uint64_t> unclaimed_since_ns_;
  TargetId next_id_ = 1;
};

Keeper::Keeper(Descriptor socket, pid_t front_end) : channel_(std::move(socket)), front_end_(front_end) {
  host_.report = [this](const Report& report) { channel_.send(encode(report)); };
  host_.adopt = [this](const Thread& thread, TargetId parent, bool forked) { adopt(thread, parent, forked); };
  host_.add_heir = [this](const Thread& thread, TargetId parent, RemoteSpace space,
                          Installation installation) {
    add_target(thread.pid).inherit(targets_.at(parent), thread, std::move(space), std::move(installation));
  };
  host_.waiter.on_exit = [this](pid_t tid, int status) {
    if (Target* target = owner_of({tid})) target->on_exit(tid, status);
  };
}

Target& Keeper::add_target(pid_t pid) {
  const TargetId id = next_id_++;
  return targets_.try_emplace(id, id, pid, host_).first->second;
}

Target* Keeper::find(TargetId id) {
  const auto found = targets_.find(id);
  return found == targets_.end() ? nullptr : &found->second;
}

Target* Keeper::owner_of(const Event& event) {
  for (auto& [id, target] : targets_) {
    if (target.tracee().owns(event.known_as())) return &target;
  }
  return nullptr;
}

Result<std::vector<uint64_t>> Keeper::seize(const Seize& request) {
  for (const auto& [earlier, target] : targets_) {
    if (target.only_sleepers_remain() && target.tracee().has_process(request.pid))
      return error("target.already_traced",
                   {{"pid", request.pid}, {"tracer", getpid()}, {"tracer_name", "weft-keeper"}});
  }
  host_.follow = request.follow;
  host_.reports_deaths = request.reports_deaths;
  Target& target = add_target(request.pid);
  WEFT_TRY(target.seize(request.awaits_exec));
  return std::vector<uint64_t>{target.tracee().id};
}

// If its memory cannot be opened, the front end's first request fails and tells why.
void Keeper::adopt(const Thread& thread, TargetId parent, bool forked) {
  Target& target = add_target(thread.pid);
  std::ignore = target.adopt(thread);
  host_.report(NewTarget{target.tracee().id, thread.pid, parent, forked});
}

using Values = Result<std::vector<uint64_t>>;

Reply reply_with(const Values& values) { return values ? Reply{{}, *values} : Reply{values.error(), {}}; }

template <typename Work>
void Keeper::reply_for(TargetId id, Work work) {
  Target* target = find(id);
  host_.report(reply_with(target != nullptr && !target->tracee().has_ended ? work(*target)
                                                                           : Values(error("target.ended"))));
}

void Keeper::serve(Request& request) {
  std::visit(Overloaded{
                 [&](const Seize& it) { host_.report(reply_with(seize(it))); },
                 [&](const Share& it) {
                   reply_for(it.target, [&](Target& target) -> Values {
                     return std::vector{static_cast<uint64_t>(WEFT_TRY(target.installer().share(it)))};
                   });
                 },
                 [&](const WarmPool& it) {
                   reply_for(it.target, [&](Target& target) -> Values {
                     return std::vector<uint64_t>{target.installer().warm_pool()};
                   });
                 },
                 [&](Apply& it) {
                   reply_for(it.target,
                             [&](Target& target) { return target.installer().apply(std::move(it)); });
                 },
                 [&](const CallFunctions& it) {
                   reply_for(it.target,
                             [&](Target& target) { return target.installer().call_functions(it.functions); });
                 },
                 [&](const ShowKernelView& it) {
                   reply_for(it.target, [&](Target& target) -> Values {
                     const Descriptor view = WEFT_TRY(copy_descriptor(front_end_, it.descriptor));
                     WEFT_TRY(target.installer().show_kernel_view(view, it.windows));
                     return std::vector<uint64_t>{};
                   });
                 },
                 [&](const Debug& it) {
                   reply_for(it.target, [&](Target& target) { return target.debugger().serve(it.request); });
                 },
                 [&](const FollowExec& it) {
                   if (Target* target = find(it.target)) target->family().follow_exec();
                 },
                 [&](const AllowInheritance& it) {
                   host_.allows_inheritance = it.is_allowed;
                   host_.report(Reply{});
                 },
                 [&](const Detach& it) {
                   if (Target* target = find(it.target)) target->detach();
                 },
                 [&](const Resume& it) {
                   if (Target* target = find(it.target)) target->holds().answer(it.tid);
                 },
                 [&](const ReleaseSlot& it) {
                   if (Target* target = find(it.target)) target->slots().release(it.slot);
                 },
                 [&](const Forget& it) { forgotten_[it.target] = monotonic_ns(); },
             },
             request);
}

// One round only, so that a storm of traps cannot keep requests waiting. A new thread's first stop stays
// queued until its parent has reported it. Returns whether there was anything to do.
bool Keeper::handle_events() {
  if (!host_.waiter.collect_signalled()) {
    for (auto& [id, target] : targets_) target.pauser().collect_from_each_thread();
  }
  const auto is_ready = [&](const Event& event) {
    return event.kind == Event::Kind::gone || owner_of(event) != nullptr;
  };
  bool handled_any = false;
  for (size_t left = host_.waiter.queued(); left > 0; left--) {
    const std::optional<Event> event = host_.waiter.take(is_ready);
    if (!event) break;
    if (Target* target = owner_of(*event)) target->handle(*event);
    handled_any = true;
  }
  return handled_any;
}

// Returns whether it must be called again soon.
bool Keeper::release_orphans() {
  if (host_.waiter.queued() == 0) {
    unclaimed_since_ns_.reset();
    return false;
  }
  const uint64_t now = monotonic_ns();
  if (!unclaimed_since_ns_) unclaimed_since_ns_ = now;
  if (now - *unclaimed_since_ns_ < kOrphanAfterNs && !channel_.closed()) return true;

  const auto is_orphan = [&](const Event& event) {
    if (event.kind != Event::Kind::interrupted || owner_of(event) != nullptr) return false;
    const TaskStatus status = read_status(event.tid).value_or(TaskStatus{});
    const auto knows_parent = [&](const auto& entry) {
      return entry.second.tracee().has_process(status.parent);
    };
    return status.process == event.tid && std::ranges::none_of(targets_, knows_parent);
  };
  while (const std::optional<Event> event = host_.waiter.take(is_orphan)) {
    Thread child(event->tid, event->tid);
    child.note_stop(*event);
    const auto claims = [&](auto& entry) {
      return entry.second.tracee().has_ended && entry.second.family().claim_orphan(child);
    };
    if (std::ranges::none_of(targets_, claims)) child.detach();
  }
  unclaimed_since_ns_.reset();
  return host_.waiter.queued() != 0;
}

// Returns how long the keeper may sleep.
std::optional<uint64_t> Keeper::look_after_targets() {
  const auto front_end_is_stopped = [&] {
    const std::optional<TaskStatus> status = read_status(front_end_);
    return status && (status->state == 'T' || status->state == 't');
  };
  std::optional<uint64_t> soonest;
  for (auto& [id, target] : targets_) {
    if (target.wants_detach() || (channel_.closed() && !target.is_untouched())) target.detach();
    soonest = sooner(soonest, target.review(front_end_is_stopped));
  }
  soonest = sooner(soonest, wake_overdue_calls());
  if (release_orphans() || !forgotten_.empty()) soonest = sooner(soonest, kOrphanAfterNs);
  std::erase_if(forgotten_, [&](const auto& entry) {
    const Target* target = find(entry.first);
    const bool is_recent = monotonic_ns() - entry.second < 3 * kOrphanAfterNs;
    if (target != nullptr && (!target->tracee().has_ended || !target->tracee().threads.empty() ||
                              (is_recent && target->may_have_left_orphans())))
      return false;
    targets_.erase(entry.first);
    return true;
  });
  return soonest;
}

void Keeper::run() {
  while (true) {
    while (const std::optional<Bytes> message = channel_.take_message()) {
      Request request;
      decode(*message, request);
      serve(request);
    }
    const std::optional<uint64_t> delay = look_after_targets();
    // Last before the sleep, since the work above may have queued events and taken their SIGCHLD.
    const bool was_busy = handle_events();
    const auto needs_no_care = [](const auto& entry) {
      return entry.second.is_untouched() || entry.second.only_sleepers_remain();
    };
    if (channel_.closed() && !was_busy && std::ranges::all_of(targets_, needs_no_care)) break;
    const pollfd socket{channel_.closed() ? -1 : channel_.descriptor(), channel_.events()};
    if (host_.waiter.sleep(socket, was_busy ? 0 : sooner(delay, host_.waiter.ns_until_scan())))
      channel_.exchange();
  }
  std::map<pid_t, Thread> rest;
  for (auto& [id, target] : targets_) target.leave_threads_to(rest);
  targets_.clear();
  linger(std::move(rest), host_.waiter);
  _exit(0);  // it may have closed the descriptors that members own
}

// Only SIGKILL ends the keeper early, and it keeps no terminal or pipe of the user's open.
void leave_the_front_end(int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  signal(SIGCHLD, SIG_DFL);
  setsid();
  prctl(PR_SET_NAME, "weft-keeper");
  prctl(PR_SET_TIMERSLACK, 1000);

  const int nothing = open("/", O_PATH);  // not every root has /dev/null
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != socket) dup2(nothing, stream);
  }
  const auto kept = static_cast<unsigned>(std::max(socket, STDERR_FILENO));
  close_range(STDERR_FILENO + 1, kept - 1, 0);
  close_range(kept + 1, ~0U, 0);

  // Each target takes two descriptors.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace

void become_keeper(Descriptor socket, pid_t front_end) {
  leave_the_front_end(socket.get());
  Keeper(std::move(socket), front_end).run();
}

}  // namespace weft::process

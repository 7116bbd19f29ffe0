#include "features/profile/wall_sampler.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/clock.h"
#include "trace/sample.h"

namespace weft::profiling {
namespace {

// A wait that goes on is given out in parts, so that --interval, --from and --to see it.
constexpr uint64_t kLongestPartNs = 250'000'000;
constexpr threads::Reader::Limits kWallLimits{kStackCopySize, trace::kMostSampleFrames - 1, 50};

// Of "tcp:A:40112->B:5432", the end with the lower port. The other differs with each connection.
std::string service_of(const std::string& socket) {
  const size_t arrow = socket.find("->");
  if (arrow == std::string::npos || socket.starts_with("unix:")) return socket;
  const auto port_before = [&](size_t end) { return std::atoi(socket.c_str() + socket.rfind(':', end) + 1); };
  return port_before(arrow) < port_before(socket.size())
             ? socket.substr(0, arrow)
             : socket.substr(0, socket.find(':') + 1) + socket.substr(arrow);
}

// A main thread that has ended stays in the list.
bool is_zombie(pid_t pid) {
  return process::read_thread_stat(pid, pid).value_or(process::ThreadStat{'Z'}).state == 'Z';
}

}  // namespace

WallSampler::WallSampler(std::unique_ptr<threads::Stopper> stopper, const std::vector<int32_t>& pids,
                         const kernel::SourceContext& context)
    : reader_(std::move(stopper), kWallLimits),
      selection_(context.selection),
      follows_(context.follow),
      awaits_exec_(context.is_launched),
      children_(pids) {
  for (const int32_t pid : pids) processes_[pid];
}

bool WallSampler::count_time(Thread& thread, uint64_t until_ns) {
  const uint64_t elapsed = until_ns - std::min(until_ns, std::exchange(thread.counted_until_ns, until_ns));
  const std::optional<process::ThreadTimes> now = process::reread_thread_times(thread.file.get());
  const process::ThreadTimes before = std::exchange(thread.times, now.value_or(thread.times));
  // A thread's id passes to the one that executes a program.
  const bool is_known = now && now->running_ns >= before.running_ns && now->queued_ns >= before.queued_ns;
  const uint64_t running = is_known ? now->running_ns - before.running_ns : thread.is_asleep ? 0 : elapsed;
  const uint64_t queued = is_known ? now->queued_ns - before.queued_ns : 0;
  thread.running.weight += running;
  thread.queued.weight += queued;
  thread.asleep_ns += static_cast<int64_t>(elapsed - running - queued);
  return now != before;
}

void WallSampler::give(pid_t pid, pid_t tid, RawSample& sample,
                       std::vector<Observation>& observations) const {
  if (sample.weight != 0) observations.push_back({now_ns_, pid, tid, sample});
  sample.weight = 0;
}

void WallSampler::give_asleep(pid_t tid, Thread& thread, std::vector<Observation>& observations) const {
  if (!thread.asleep || thread.asleep->weight == 0) return;
  give(thread.pid, tid, *thread.asleep, observations);
  thread.asleep->looks = 0;
}

void WallSampler::give_all(pid_t tid, Thread& thread, uint64_t until_ns,
                           std::vector<Observation>& observations) const {
  count_time(thread, until_ns);
  const auto rest = static_cast<uint64_t>(std::max<int64_t>(std::exchange(thread.asleep_ns, 0), 0));
  (thread.asleep ? thread.asleep->weight : thread.running.weight) += rest;
  give_asleep(tid, thread, observations);
  give(thread.pid, tid, thread.running, observations);
  give(thread.pid, tid, thread.queued, observations);
}

void WallSampler::add_children_of(pid_t pid, pid_t tid) {
  for (const pid_t child : process::list_children(pid, tid)) {
    if (selection_.is_only_by_name() ? selection_.matches(child) : !process::is_weft(child))
      processes_[child];
  }
}

// A thread began or ended, on average, half way between two looks.
void WallSampler::find_threads(uint64_t now, std::vector<Observation>& observations) {
  const uint64_t half_way = now - (now - looked_ns_.value_or(now)) / 2;
  std::map<pid_t, Thread> found;
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    const pid_t pid = entry->first;
    const bool is_stranger = selection_.is_only_by_name() && !selection_.matches(pid);
    const size_t before = found.size();
    for (const pid_t tid : is_stranger ? std::vector<pid_t>() : process::list_threads(pid)) {
      if (tid == pid && is_zombie(pid)) continue;
      if (found.insert(threads_.extract(tid)).inserted) continue;
      Result<Descriptor> file = Descriptor::open(process::proc_path(tid, "schedstat"), O_RDONLY);
      if (!file) continue;
      const bool is_newborn = looked_ns_ && !entry->second.was_running;
      const auto times = process::reread_thread_times(file->get()).value_or(process::ThreadTimes{});
      found[tid] = {.pid = pid,
                    .file = std::move(*file),
                    .times = is_newborn ? process::ThreadTimes{} : times,
                    .counted_until_ns = is_newborn ? half_way : now};
    }
    entry->second.was_running = false;
    const bool has_ended = found.size() == before;
    if (has_ended) reader_.forget_process(pid);
    entry = has_ended ? processes_.erase(entry) : std::next(entry);
  }
  for (auto& [tid, thread] : std::exchange(threads_, std::move(found))) {
    give_all(tid, thread, half_way, observations);
    reader_.forget_thread(tid);
    observations.push_back({now, thread.pid, tid, Exited{}});
  }
}

std::string WallSampler::cause_of(const threads::Look& look) {
  using Kind = threads::Wait::Kind;
  if (look.state == threads::Look::State::running) return "";
  if (look.state == threads::Look::State::stopped) return std::string(kStoppedCause);
  threads::Wait wait = namer_.wait_of(look, reader_.code_of(look.pid));
  if (wait.kind == Kind::socket) wait.objects = {service_of(wait.objects.front())};
  // Ids and addresses would split one cause into many.
  const std::string object = wait.objects.empty() ? "" : wait.objects.front();
  const bool is_nameless = wait.kind == Kind::thread || wait.kind == Kind::child || wait.kind == Kind::pipe ||
                           object.starts_with("0x") || (wait.kind == Kind::socket && object.ends_with(']'));
  if (is_nameless) wait.objects.clear();
  return wait.text();
}

void WallSampler::take(const threads::Look& look, uint64_t now, std::vector<Observation>& observations) {
  Thread& thread = threads_.at(look.tid);
  const bool is_asleep = look.state != threads::Look::State::running;
  RawSample sample{.unwound = look.stack, .cause = cause_of(look)};
  if (!is_asleep) {
    thread.queued.unwound = sample.unwound;
    if (!look.was_queued) thread.running.unwound = std::move(sample.unwound);
  } else if (!thread.asleep || thread.asleep->cause != sample.cause ||
             thread.asleep->unwound->frames != look.stack.frames) {
    give_asleep(look.tid, thread, observations);
    thread.asleep = std::move(sample);
    thread.asleep->looks = 0;
  }
  thread.is_asleep = is_asleep;
  thread.is_on_cpu = !is_asleep && !look.was_queued;
  const threads::LiveCode& code = reader_.code_of(look.pid);
  if (const auto process = processes_.find(look.pid);
      process != processes_.end() &&
      std::exchange(process->second.sent_version, code.version()) != code.version()) {
    for (const process::MemoryMap& map : code.code_maps())
      observations.push_back({now, look.pid, look.tid, CodeMapped{map}});
  }
  if (std::exchange(thread.name, look.name) != look.name)
    observations.push_back({now, look.pid, look.tid, Renamed{look.name}});
}

void WallSampler::look(std::vector<Observation>& observations) {
  const uint64_t now = now_ns_ = monotonic_ns();
  awaits_exec_ = awaits_exec_ && !processes_.empty() && process::is_weft(processes_.begin()->first);
  if (awaits_exec_) return;
  for (auto& [tid, thread] : threads_) {
    if (looked_ns_) continue;
    thread.counted_until_ns = now;
    thread.times = process::reread_thread_times(thread.file.get()).value_or(thread.times);
    thread.is_asleep = false;
  }
  find_threads(now, observations);
  children_.look_if_due();
  // One that has not run is where it was.
  std::vector<threads::ThreadId> moved;
  for (auto& [tid, thread] : threads_) {
    if (!count_time(thread, now) && thread.is_asleep) continue;
    moved.push_back({thread.pid, tid});
    if (follows_) add_children_of(thread.pid, tid);
  }
  for (const threads::Look& it : reader_.look_at(moved)) take(it, now, observations);
  for (auto& [tid, thread] : threads_) {
    if (thread.is_on_cpu) give(thread.pid, tid, thread.running, observations);
    if (!thread.is_asleep) give(thread.pid, tid, thread.queued, observations);
    if (!thread.is_asleep || !thread.asleep) continue;
    thread.asleep->looks++;
    if (thread.asleep_ns > 0)
      thread.asleep->weight += static_cast<uint64_t>(std::exchange(thread.asleep_ns, 0));
    if (thread.asleep->weight >= kLongestPartNs) give_asleep(tid, thread, observations);
  }
  looked_ns_ = now;
}

void WallSampler::rest(std::vector<Observation>& observations) {
  now_ns_ = monotonic_ns();
  if (!std::exchange(looked_ns_, std::nullopt)) return;
  for (auto& [tid, thread] : threads_) give_all(tid, thread, now_ns_, observations);
}

}  // namespace weft::profiling

#include "features/profile/ptrace_sampler.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <set>

#include "base/clock.h"
#include "features/profile/family_time.h"
#include "process/call_deadlines.h"
#include "process/lingering.h"
#include "process/partial_tracer.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"
#include "process/thread_stat.h"
#include "process/tracer_process.h"

namespace weft::profiling {
namespace {

constexpr size_t kMostPendingBytes = 64 << 20;
constexpr uint64_t kSearchIntervalNs = 10'000'000;
// The kernel brings a thread's CPU time up to date only at its ticks, so samples must be able to catch up.
constexpr uint64_t kLongestDebtNs = 50'000'000;

class PtraceSampler {
 public:
  PtraceSampler(const SamplerOptions& options, int socket) : options_(options), socket_(socket) {
    for (const int32_t pid : options.pids) processes_[pid];
    search();
  }

  void run() {
    for (uint64_t next_tick_ns = 0; take_requests() && (!processes_.empty() || options_.selection.waits);) {
      tracer_.answer_stops([this](process::Thread& stopped) { on_stop(stopped.tid, stopped.registers()); });
      if (const uint64_t now = monotonic_ns(); now >= next_tick_ns) {
        if (now - searched_ns_ >= kSearchIntervalNs) search();
        for (auto& [tid, thread] : threads_) consider(tid, thread);
        // Uneven steps keep out of time with the target. With many threads, half of a CPU is the most it
        // takes.
        const uint64_t step = options_.period_ns / 2 + random_() % (options_.period_ns / 2 + 1);
        next_tick_ns = std::max(now + std::min(step, kSearchIntervalNs), 2 * monotonic_ns() - now);
        send_pending();
      }
      interrupt_due_threads();
      sleep_until(due_.empty() ? next_tick_ns : std::min(next_tick_ns, due_.begin()->first), POLLIN);
    }
  }

  // A thread whose transfer is being finished may be held for long, and weft does not wait for that.
  void finish() {
    children_.look();
    queue({.kind = SamplerMessage::Kind::end});
    for (send_pending(); !pending_.empty(); send_pending()) {
      sleep_until(monotonic_ns() + kSearchIntervalNs, POLLOUT);
      tracer_.answer_stops();
    }
    close(socket_);
    tracer_.forget_lost();
    process::linger(std::move(tracer_.threads()), waiter_);
  }

 private:
  struct WatchedThread {
    pid_t pid = 0;
    Descriptor times;
    uint64_t cpu_ns = 0;
    std::optional<uint64_t> cpu_ns_at_look;  // when its system call was last looked at
    uint64_t sampled_ns = 0;                 // how much of its CPU time is accounted for
    uint64_t lead_ns = 0;    // its next sample is owed this much before a whole period has passed
    bool is_due = false;     // it is in `due_`
    bool is_wanted = false;  // it has been interrupted for a sample
    uint64_t turns = 0;      // on a CPU, by then
    std::string name;
    std::string layout;  // changes before it runs new code, whose pages must fault in
    std::string sent_layout;
  };

  struct WatchedProcess {
    std::set<std::pair<RuntimeRange, uint64_t>> code;  // with their inodes
    bool was_running = false;  // when it was added, so its time so far is owed no samples
  };

  static uint64_t cpu_time_of(const WatchedThread& thread) {
    return process::reread_thread_times(thread.times.get()).value_or(process::ThreadTimes{}).running_ns;
  }

  [[nodiscard]] bool is_wanted(pid_t pid) const {
    return options_.selection.is_only_by_name() ? options_.selection.matches(pid)
                                                : !process::is_weft(pid) || options_.selection.is_empty();
  }

  void add_children_of(pid_t pid, pid_t tid) {
    for (const pid_t child : process::list_children(pid, tid)) {
      if (is_wanted(child)) processes_[child];
    }
  }

  // A thread that is found later has all its time still to be sampled.
  void search() {
    std::map<pid_t, WatchedThread> found;
    for (auto entry = processes_.begin(); entry != processes_.end();) {
      const pid_t pid = entry->first;
      for (const pid_t tid : process::list_threads(pid)) {
        if (options_.follow) add_children_of(pid, tid);
        if (found.insert(threads_.extract(tid)).inserted) continue;
        auto times =
            Descriptor::open(process::proc_path(pid, "task/" + std::to_string(tid) + "/schedstat"), O_RDONLY);
        if (!times) continue;
        WatchedThread& thread = found[tid] = {pid, std::move(*times)};
        if (entry->second.was_running || searched_ns_ == 0) thread.sampled_ns = cpu_time_of(thread);
        thread.lead_ns = random_part_of_period();
      }
      const std::optional<process::TaskStatus> status = process::read_status(process::live_thread_of(pid));
      entry->second.was_running = false;
      const bool is_stranger = options_.selection.is_only_by_name() && !is_wanted(pid);
      entry = status && !status->is_dead() && !is_stranger ? std::next(entry) : processes_.erase(entry);
    }
    threads_ = std::move(found);
    children_.look_if_due();
    std::vector<pid_t> live;
    live.reserve(processes_.size());
    for (const auto& [pid, process] : processes_) live.push_back(pid);
    family_time_.update(live, is_paused_);
    tracer_.forget_lost();
    searched_ns_ = monotonic_ns();
    queue({.kind = SamplerMessage::Kind::progress});
  }

  // Returns whether it is running.
  bool read_state(pid_t tid, WatchedThread& thread) {
    const std::optional<process::ThreadStat> stat = process::read_thread_stat(thread.pid, tid);
    if (!stat) return false;
    if (stat->name != thread.name) {
      thread.name = stat->name;
      queue({.kind = SamplerMessage::Kind::name, .pid = thread.pid, .tid = tid}, as_bytes(thread.name));
    }
    thread.layout = stat->layout;
    return stat->state == 'R';
  }

  uint64_t random_part_of_period() {
    return options_.period == Period::varying ? random_() % options_.period_ns : 0;
  }

  // A thread is owed a sample for each period of CPU time that it has used, and gets it while it runs. That
  // time moves at the kernel's ticks, with which the thread may keep step, so the sample waits a while.
  void consider(pid_t tid, WatchedThread& thread) {
    thread.cpu_ns = cpu_time_of(thread);
    const uint64_t used_ns = thread.cpu_ns + thread.lead_ns;
    // A thread's id passes to the one that executes a program.
    if (is_paused_ || used_ns + options_.period_ns < thread.sampled_ns) thread.sampled_ns = used_ns;
    const uint64_t owed = (used_ns - std::min(used_ns, thread.sampled_ns)) / options_.period_ns;
    const uint64_t missed = owed - std::min(owed, kLongestDebtNs / options_.period_ns + 1);
    lost_ += missed;
    thread.sampled_ns += missed * options_.period_ns;
    if (owed != 0 && !std::exchange(thread.is_due, true))
      due_.emplace(monotonic_ns() + std::min(random_part_of_period(), kLongestDebtNs), tid);
  }

  // An ignored signal that comes during the sample would wake one of these, and change its call.
  void add_bystanders(pid_t sampled, pid_t pid) {
    if (threads_.size() == 1 || !process::draws_signals(pid, sampled)) return;
    for (auto& [tid, thread] : threads_) {
      if (thread.pid != pid || tid == sampled || tracer_.is_bystander(tid) ||
          std::exchange(thread.cpu_ns_at_look, thread.cpu_ns) == thread.cpu_ns)
        continue;
      tracer_.add_bystander_if_fragile(tid, pid);
    }
  }

  void interrupt_due_threads() {
    for (const uint64_t now = monotonic_ns(); !due_.empty() && due_.begin()->first <= now;) {
      const pid_t tid = due_.extract(due_.begin()).mapped();
      const auto found = threads_.find(tid);
      if (found == threads_.end() || !std::exchange(found->second.is_due, false)) continue;
      if (is_paused_ || pending_.size() > kMostPendingBytes || !read_state(tid, found->second)) continue;
      add_bystanders(tid, found->second.pid);
      found->second.turns = process::read_thread_times(tid).value_or(process::ThreadTimes{}).turns;
      found->second.is_wanted |= tracer_.interrupt(tid, found->second.pid);
    }
  }

  void send_new_code(pid_t tid, WatchedThread& thread, RuntimeAddress address) {
    WatchedProcess& watched = processes_[thread.pid];
    const auto after = watched.code.upper_bound({{address, RuntimeAddress(UINT64_MAX)}, 0});
    const bool is_known = after != watched.code.begin() && std::prev(after)->first.contains(address);
    if (std::exchange(thread.sent_layout, thread.layout) == thread.layout && is_known) return;
    const Result<std::vector<process::MemoryMap>> maps = process::read_maps(tid);
    if (!maps) return;
    const auto known = std::exchange(watched.code, {});
    for (const process::MemoryMap& map : *maps) {
      if (!map.executable) continue;
      watched.code.insert({map.range, map.inode});
      if (known.contains({map.range, map.inode})) continue;
      queue({.kind = map.deleted ? SamplerMessage::Kind::deleted_code : SamplerMessage::Kind::code,
             .pid = thread.pid,
             .range = map.range,
             .offset = map.offset,
             .device = map.device,
             .inode = map.inode},
            as_bytes(map.path));
    }
  }

  void on_stop(pid_t tid, const user_regs_struct& registers) {
    const auto found = threads_.find(tid);
    if (found == threads_.end() || !std::exchange(found->second.is_wanted, false)) return;
    WatchedThread& thread = found->second;
    if (process::comes_from_wait(tid, registers.orig_rax, thread.turns)) return;
    thread.sampled_ns += options_.period_ns;
    taken_++;
    thread.lead_ns = random_part_of_period();
    // It may have become due again on its way to this stop, by the debt that this sample pays.
    if (std::exchange(thread.is_due, false))
      std::erase_if(due_, [&](const auto& entry) { return entry.second == tid; });
    if (options_.period == Period::varying) consider(tid, thread);
    send_new_code(tid, thread, RuntimeAddress(registers.rip));
    const iovec here{stack_.data(), stack_.size()};
    const iovec there{reinterpret_cast<void*>(registers.rsp),
                      stack_.size()};  // NOLINT(performance-no-int-to-ptr)
    const ssize_t size = std::max<ssize_t>(process_vm_readv(tid, &here, 1, &there, 1, 0), 0);
    queue({.kind = registers.cs == kCodeSegment32 ? SamplerMessage::Kind::sample_32_bit
                                                  : SamplerMessage::Kind::sample,
           .pid = thread.pid,
           .tid = tid,
           .registers = {registers.rbx, registers.rbp, registers.rsp, registers.rip}},
          ByteView(stack_).first(static_cast<size_t>(size)));
  }

  void queue(SamplerMessage message, ByteView data = {}) {
    if (message.kind == SamplerMessage::Kind::progress && !pending_.empty()) return;
    message.size = static_cast<uint32_t>(data.size());
    message.time_ns = monotonic_ns();
    message.lost = lost_;
    message.children = children_.counts();
    message.unsampled_ns =
        family_time_.used_ns() - std::min(family_time_.used_ns(), (taken_ + lost_) * options_.period_ns);
    pending_.append(as_text(bytes_of(message))).append(as_text(data));
  }

  void send_pending() {
    if (pending_.empty()) return;
    const ssize_t sent = send(socket_, pending_.data(), pending_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
      pending_.erase(0, sent >= 0 ? static_cast<size_t>(sent) : pending_.size());
  }

  // Returns false once weft wants no more.
  bool take_requests() {
    SamplerRequest request{};
    ssize_t count = 0;
    while ((count = recv(socket_, &request, sizeof request, MSG_DONTWAIT)) == sizeof request) {
      if (request.kind != SamplerRequest::Kind::add_process) {
        is_paused_ = request.kind == SamplerRequest::Kind::pause;
      } else if (processes_.try_emplace(request.pid, WatchedProcess{.was_running = true}).second) {
        family_time_.start_anew();
      }
    }
    return count < 0 && errno == EAGAIN;
  }

  void sleep_until(uint64_t time_ns, short socket_events) {
    const std::optional<uint64_t> overdue = process::wake_overdue_calls();
    waiter_.sleep({socket_, socket_events},
                  process::sooner(overdue, time_ns - std::min(time_ns, monotonic_ns())));
  }

  SamplerOptions options_;
  int socket_;
  process::Waiter waiter_;
  process::PartialTracer tracer_{waiter_};
  ChildWatch children_{options_.pids};
  std::map<pid_t, WatchedProcess> processes_;
  std::map<pid_t, WatchedThread> threads_;
  std::multimap<uint64_t, pid_t> due_;  // by when to interrupt them
  FamilyTime family_time_{options_.follow};
  std::mt19937_64 random_{std::random_device()()};
  uint64_t taken_ = 0;
  uint64_t searched_ns_ = 0;
  uint64_t lost_ = 0;
  bool is_paused_ = false;
  Bytes stack_ = Bytes(kStackCopySize);
  std::string pending_;
};

}  // namespace

void run_sampler(const SamplerOptions& options, int socket) {
  process::isolate_tracer_process(socket);
  PtraceSampler sampler(options, 0);
  if (write_all(0, bytes_of(0))) sampler.run();
  sampler.finish();
  _exit(0);
}

}  // namespace weft::profiling

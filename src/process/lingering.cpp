#include "process/lingering.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <set>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/timespec.h"
#include "process/call_deadlines.h"
#include "process/partial_tracer.h"
#include "process/proc_files.h"
#include "process/signal_bursts.h"

namespace weft::process {
namespace {

// A successor sends SIGRTMIN with the id of the process that it wants, and reads HandedCalls from the end of
// the memory file that is the lingering tracer's descriptor 0. The file's name changes with their layout.
constexpr std::string_view kLingeringName = "weft-linger";
const std::string kHandoverFile = "weft-handover-2-" + std::to_string(sizeof(HandedCall));

constexpr uint64_t kLongestHandoverNs = 3'000'000'000;  // of one thread
constexpr useconds_t kHandoverPollUs = 200;
// Nothing announces that a thread has gone back to sleep.
constexpr uint64_t kSleepPollNs = 1'000'000;
constexpr uint64_t kLongestSleepPollNs = 1'000'000'000;

pid_t tracer_of(pid_t tid) { return read_status(tid).value_or(TaskStatus{}).tracer; }

template <typename Condition>
bool holds_by(uint64_t deadline_ns, Condition condition) {
  while (!condition()) {
    if (monotonic_ns() >= deadline_ns) return false;
    usleep(kHandoverPollUs);
  }
  return true;
}

std::optional<Thread> seize_handed(const HandedCall& handed, long options) {
  Thread thread(handed.call.call().tid, handed.call.call().pid);
  if (!thread.seize(options)) return std::nullopt;
  thread.take_over(handed);
  return thread;
}

class Lingerer {
 public:
  Lingerer(std::map<pid_t, Thread> threads, Waiter& waiter)
      : tracer_(waiter, std::move(threads)), waiter_(waiter) {}

  void run() {
    for (auto& [tid, thread] : threads_) {
      if (!thread.can_be_left() && !thread.is_inside_call() && !thread.is_restarting()) thread.interrupt();
    }
    for (uint64_t poll_ns = kSleepPollNs; true; poll_ns = std::min(2 * poll_ns, kLongestSleepPollNs)) {
      if (tracer_.answer_stops()) poll_ns = kSleepPollNs;
      if (!is_needed()) return;
      if (!is_announced_ && is_needed_for_long()) announce();
      const siginfo_t request = await_signal(std::min(poll_ns, wake_overdue_calls().value_or(poll_ns)));
      if (request.si_signo == SIGTERM) return release_all();
      if (request.si_signo == SIGRTMIN && is_announced_) release(request.si_value.sival_int);
    }
  }

  void release_all() { release(std::nullopt); }

 private:
  // A thread can go without a report, as one does that calls exec.
  bool is_needed() {
    for (auto next = threads_.begin(); next != threads_.end();) {
      const auto& [tid, thread] = *next++;
      if (thread.can_be_left()) continue;
      if (tracer_of(tid) == getpid()) return true;
      tracer_.forget(pid_t{tid});
    }
    return false;
  }

  [[nodiscard]] bool is_needed_for_long() const {
    return monotonic_ns() - start_ns_ > kLongestSleepPollNs ||
           std::ranges::any_of(threads_, [](const auto& entry) { return entry.second.needs_tracer(); });
  }

  void add_bystanders() {
    std::set<pid_t> drawing;
    std::set<pid_t> processes;
    for (const auto& [tid, thread] : threads_) {
      if (!thread.needs_tracer() || !draws_signals(thread.pid, tid)) continue;
      drawing.insert(tid);
      processes.insert(thread.pid);
    }
    for (const pid_t pid : processes) {
      for (const pid_t tid : list_threads(pid)) {
        if (!drawing.contains(tid)) tracer_.add_bystander(tid, pid, true);
      }
    }
  }

  // Those that nothing would stop are let go now, or no other tool could trace them.
  void announce() {
    is_announced_ = true;
    add_bystanders();
    for (auto& [tid, thread] : threads_) {
      if (!thread.is_inside_call() && !thread.is_restarting() && !tracer_.is_bystander(tid))
        thread.interrupt();
    }
    std::ignore = chdir("/");
    close_range(0, ~0U, 0);
    memfd_create(kHandoverFile.c_str(), 0);
    prctl(PR_SET_NAME, kLingeringName.data());
  }

  static siginfo_t await_signal(uint64_t longest_ns) {
    sigset_t awaited;
    sigemptyset(&awaited);
    for (const int signal : {SIGCHLD, SIGTERM, SIGRTMIN}) sigaddset(&awaited, signal);
    const timespec timeout = to_timespec(longest_ns);
    siginfo_t info{};
    sigtimedwait(&awaited, &info, &timeout);
    return info;
  }

  // Lets go of the process that a successor wants, or without one of all.
  void release(std::optional<pid_t> wanted) {
    std::set<pid_t> awaited;
    for (auto& [tid, thread] : threads_) {
      if (wanted && thread.pid != *wanted) continue;
      awaited.insert(tid);
      thread.interrupt();
    }
    const auto is_awaited = [&](const Event& event) { return awaited.contains(event.known_as()); };
    while (!awaited.empty()) {
      const std::optional<Event> event =
          waiter_.wait(is_awaited, monotonic_ns() + kLongestHandoverNs, *awaited.begin());
      if (!event) break;
      Thread* thread = tracer_.take_in(*event);
      if (thread != nullptr && (thread->is_at_entry() || thread->must_try_again())) {
        if (thread->is_at_entry()) thread->interrupt();
        thread->resume_watched();
        continue;
      }
      awaited.erase(event->known_as());
      if (thread == nullptr) continue;
      if (const std::optional<HandedCall> handed = thread->prepare_for_successor(wanted.has_value()))
        std::ignore = write_all(0, bytes_of(*handed));
      thread->detach();
      tracer_.forget(event->tid);
    }
  }

  PartialTracer tracer_;
  std::map<pid_t, Thread>& threads_ = tracer_.threads();
  Waiter& waiter_;
  uint64_t start_ns_ = monotonic_ns();
  bool is_announced_ = false;
};

// Returns what the tracer has handed over, which may be anything: any program can take its name.
std::vector<HandedCall> ask_for_handover(pid_t tracer, pid_t process, std::span<const pid_t> threads) {
  const std::string path = proc_path(tracer, "fd/0");
  std::error_code failure;
  if (std::filesystem::read_symlink(path, failure) != "/memfd:" + kHandoverFile + " (deleted)") return {};
  const Result<Descriptor> file = Descriptor::open(path, O_RDONLY | O_NONBLOCK);
  if (!file || lseek(file->get(), 0, SEEK_END) < 0 || sigqueue(tracer, SIGRTMIN, {.sival_int = process}) != 0)
    return {};
  for (const pid_t tid : threads) {
    if (!holds_by(monotonic_ns() + kLongestHandoverNs, [&] { return tracer_of(tid) != tracer; })) break;
  }

  std::vector<HandedCall> calls;
  alignas(HandedCall) std::array<uint8_t, sizeof(HandedCall)> bytes{};
  while (calls.size() < threads.size() &&
         read(file->get(), bytes.data(), bytes.size()) == std::ssize(bytes)) {
    const auto handed = std::bit_cast<HandedCall>(bytes);
    const SystemCall& call = handed.call.call();
    if (call.pid == process && std::ranges::binary_search(threads, call.tid)) calls.push_back(handed);
  }
  return calls;
}

}  // namespace

void linger(std::map<pid_t, Thread> threads, Waiter& waiter) {
  waiter.on_exit = nullptr;
  Lingerer(std::move(threads), waiter).run();
}

void let_go_at_once(const std::vector<Thread>& threads, Waiter& waiter) {
  std::map<pid_t, Thread> by_id;
  for (const Thread& thread : threads) by_id.try_emplace(thread.tid, thread);
  Lingerer(std::move(by_id), waiter).release_all();
}

bool is_lingering(pid_t tracer) { return read_status(tracer).value_or(TaskStatus{}).name == kLingeringName; }

void await_exit_or_lingering(pid_t tracer) {
  constexpr int kLookAgainMs = 2;
  const Descriptor end(static_cast<int>(syscall(SYS_pidfd_open, tracer, 0)));
  while (waitpid(tracer, nullptr, WNOHANG) == 0 && !is_lingering(tracer)) {
    pollfd source{end.get(), POLLIN, 0};
    poll(&source, 1, kLookAgainMs);
  }
}

std::vector<Thread> seize_or_take_over(pid_t tid, pid_t process, long options) {
  Thread wanted(tid, process);
  if (wanted.seize(options)) return {wanted};
  std::vector<Thread> seized;
  if (const pid_t tracer = tracer_of(tid); tracer != 0 && is_lingering(tracer)) {
    std::vector<pid_t> threads = list_threads(process);
    std::ranges::sort(threads);
    for (const HandedCall& handed : ask_for_handover(tracer, process, threads)) {
      if (std::optional<Thread> thread = seize_handed(handed, options)) seized.push_back(std::move(*thread));
    }
  }
  // The tracer may also have left by itself just now.
  if (wanted.seize(options)) seized.push_back(wanted);
  return seized;
}

}  // namespace weft::process

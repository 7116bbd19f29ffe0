// Looks at every thread again and again. The kernel counts its time on a CPU and in the run queue, and the
// rest is sleep. Each look gets the time of its own kind since the last such look.
#pragma once

#include "features/profile/capture.h"
#include "features/profile/child_watch.h"
#include "process/thread_stat.h"
#include "threads/waits.h"

namespace weft::profiling {

// Causes besides those of threads::Wait.
constexpr std::string_view kQueuedCause = "run queue";
constexpr std::string_view kStoppedCause = "stopped";

class WallSampler {
 public:
  WallSampler(std::unique_ptr<threads::Stopper> stopper, const std::vector<int32_t>& pids,
              const kernel::SourceContext& context);

  void add_process(int32_t pid) { processes_.try_emplace(pid, Process{.was_running = true}); }
  // These append to `observations`, with the time of the call.
  void look(std::vector<Observation>& observations);
  // Gives all time so far. Until the next look, none counts.
  void rest(std::vector<Observation>& observations);

  [[nodiscard]] bool has_processes() const { return !processes_.empty() || selection_.waits; }
  [[nodiscard]] ChildWatch::Counts children() const { return children_.counts(); }

 private:
  struct Process {
    bool was_running = false;
    uint64_t sent_version = 0;  // of its code
  };
  struct Thread {
    pid_t pid = 0;
    Descriptor file;  // schedstat
    process::ThreadTimes times;
    std::string name;
    // The latest of each kind. A weight is time that has not been given out.
    RawSample running{.unwound = threads::LiveCode::Stack{}};
    RawSample queued{.unwound = threads::LiveCode::Stack{}, .cause = std::string(kQueuedCause)};
    std::optional<RawSample> asleep;
    bool is_on_cpu = false;
    bool is_asleep = false;
    uint64_t counted_until_ns = 0;
    // Time that waits for a look of its kind. The kernel counts CPU time in steps, so the rest can be
    // negative.
    int64_t asleep_ns = 0;
  };

  void find_threads(uint64_t now, std::vector<Observation>& observations);
  void add_children_of(pid_t pid, pid_t tid);
  void take(const threads::Look& look, uint64_t now, std::vector<Observation>& observations);
  std::string cause_of(const threads::Look& look);
  // Returns whether it has run.
  static bool count_time(Thread& thread, uint64_t until_ns);
  void give(pid_t pid, pid_t tid, RawSample& sample, std::vector<Observation>& observations) const;
  void give_asleep(pid_t tid, Thread& thread, std::vector<Observation>& observations) const;
  void give_all(pid_t tid, Thread& thread, uint64_t until_ns, std::vector<Observation>& observations) const;

  threads::Reader reader_;
  threads::WaitNamer namer_{threads::Detail::brief};
  process::Selection selection_;
  bool follows_;
  bool awaits_exec_;
  ChildWatch children_;
  std::map<pid_t, Process> processes_;
  std::map<pid_t, Thread> threads_;
  std::optional<uint64_t> looked_ns_;
  uint64_t now_ns_ = 0;
};

}  // namespace weft::profiling

// The reports of all traced threads, in one queue.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "base/descriptor.h"

namespace weft::process {

struct Event {
  enum class Kind : uint8_t {
    gone,         // it has exited, or is about to and is traced no more
    signal,       // `signal` is about to be delivered
    interrupted,  // by the keeper, by its own birth, or by job control if `signal` is not SIGTRAP
    system_call,
    spawned,  // `other` is its new thread or process
    vforked,  // the same, and it now waits for `other`
    vfork_done,
    executed,  // `other` is the id that the thread had before
  };

  pid_t tid = 0;
  Kind kind = Kind::gone;
  int signal = 0;
  pid_t other = 0;
  std::optional<int> status;  // of one that is gone, as waitpid gives it
  uint64_t since_ns = 0;      // it did not happen before

  // A thread that calls exec reports under the main thread's id.
  [[nodiscard]] pid_t known_as() const { return kind == Kind::executed ? other : tid; }
};

// Of two delays, where none means never.
inline std::optional<uint64_t> sooner(std::optional<uint64_t> one, std::optional<uint64_t> other) {
  return one && other ? std::min(one, other) : one ? one : other;
}

// It waits for any thread and queues what is not wanted yet: a wait for just one can hang, because the kernel
// holds back a main thread's death and an exec until the other threads have been reaped. But such a scan
// walks through all traced threads. Where they are thousands, it asks by id first, and spaces the scans out.
class Waiter {
 public:
  using Filter = std::function<bool(const Event&)>;

  // SIGCHLD must be blocked.
  Waiter();

  // Queues all that the kernel has to report.
  void collect();
  // Until a SIGCHLD comes, the socket is ready or the time is up. Returns whether the socket is ready.
  bool sleep(pollfd socket, std::optional<uint64_t> longest_ns);
  // One SIGCHLD can stand for several. `sender` is 0 if it is unknown.
  void note_child_signal(pid_t sender);
  // Queues what those signals stood for, or some of it. Returns false if there is so much that it is quicker
  // to ask each thread.
  bool collect_signalled();
  void collect_from(pid_t tid);
  // How soon collect_signalled() is due, if at all.
  [[nodiscard]] std::optional<uint64_t> ns_until_scan() const;

  std::optional<Event> take(const Filter& wanted);
  // `deadline` is on the monotonic clock.
  std::optional<Event> wait(const Filter& wanted, uint64_t deadline_ns, pid_t likely = 0);
  // A thread's end is reported and also left in the queue, for the code that owns the thread.
  Event wait_for(pid_t tid);
  // Says whether a report of the thread is queued by the deadline.
  bool await_report(pid_t tid, uint64_t deadline_ns);

  [[nodiscard]] size_t queued() const { return queue_.size(); }

  // Called while a thread that is ending still has its registers and its memory. `status` is as from waitpid.
  std::function<void(pid_t tid, int status)> on_exit;

 private:
  bool reap(pid_t which, int options);
  bool scan();
  void note_sleep(uint64_t began_ns, std::optional<uint64_t> timeout_ns, bool ended_by_signal);
  bool await(const Filter& wanted, uint64_t deadline_ns, pid_t likely);

  Descriptor child_signals_;
  std::deque<Event> queue_;
  bool owes_scan_ = true;
  uint64_t nothing_left_at_ns_ = 0;
  uint64_t last_scan_cost_ns_ = 0;
  uint64_t scan_interval_ns_ = 0;
  uint64_t next_scan_ns_ = 0;
};

}  // namespace weft::process

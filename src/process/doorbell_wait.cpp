#include "process/doorbell_wait.h"

#include <algorithm>

#include "base/clock.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kLongestPatienceNs = 500'000'000;
constexpr uint64_t kLongestProbeNs = 200'000'000;
constexpr uint32_t kMostLostCalls = 100;

}  // namespace

Event DoorbellWait::run(int signal) {
  thread_.run(PTRACE_CONT, signal);
  if (!waiter_.await_report(thread_.tid, monotonic_ns() + patience_ns_)) {
    thread_.interrupt();
    patience_ns_ = std::min(2 * patience_ns_, kLongestPatienceNs);
    const uint64_t user_time = user_time_ns(thread_.pid, thread_.tid);
    if (!first_user_time_ns_) first_user_time_ns_ = user_time;
    spent_ns_ = user_time - std::min(user_time, *first_user_time_ns_);
  }
  const Event event = waiter_.wait_for(thread_.tid);
  if (event.kind != Event::Kind::gone) thread_.note_stop(event);
  return event;
}

bool DoorbellWait::is_hopeless() const { return lost_calls_ > kMostLostCalls || spent_ns_ > kLongestProbeNs; }

}  // namespace weft::process

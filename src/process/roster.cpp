#include "process/roster.h"

#include <algorithm>
#include <ctime>

#include "base/clock.h"
#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kShortestRestNs = 20'000'000;
constexpr uint64_t kRestPerLook = 50;
// Most processes get their program and their control group soon after their fork. Older ones are asked less.
constexpr uint64_t kYoungNs = 2'000'000'000;
constexpr uint64_t kShortestFullRestNs = 250'000'000;
constexpr uint64_t kRestPerFullLook = 1000;

// A look that was preempted has not cost more.
uint64_t own_cpu_time_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

std::string last_process_id() {
  const Result<std::string> load = read_file("/proc/loadavg");
  return load ? load->substr(load->rfind(' ') + 1) : "";
}

}  // namespace

std::vector<pid_t> Roster::with_descendants(std::vector<pid_t> pids) const {
  if (!selection_.takes_descendants || pids.empty()) return pids;
  // The lists of children in /proc can miss one while another ends.
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : list_processes()) {
    if (const std::optional<TaskStatus> status = read_status(pid)) children.emplace(status->parent, pid);
  }
  std::set<pid_t> seen(pids.begin(), pids.end());
  for (size_t next = 0; next < pids.size(); next++) {
    for (auto [child, last] = children.equal_range(pids[next]); child != last; ++child) {
      if (!is_weft(child->second) && !is_dying(child->second) && seen.insert(child->second).second)
        pids.push_back(child->second);
    }
  }
  return pids;
}

std::vector<pid_t> Roster::members() const {
  std::vector<pid_t> found = selection_.pids;
  for (const pid_t pid : selection_.has_patterns() ? list_processes() : std::vector<pid_t>()) {
    if (selection_.matches(pid) && !is_dying(pid)) found.push_back(pid);
  }
  return with_descendants(std::move(found));
}

std::vector<pid_t> Roster::take_new(std::vector<pid_t> pids) {
  std::erase_if(pids, [&](pid_t pid) { return !given_.insert(pid).second; });
  return pids;
}

std::vector<pid_t> Roster::take_new_members() { return take_new(members()); }

std::optional<uint64_t> Roster::next_look_ns() const {
  return expects_newcomers() ? std::optional(next_look_ns_) : std::nullopt;
}

void Roster::list_again(uint64_t now) {
  std::map<pid_t, uint64_t> listed;
  for (const pid_t pid : list_processes()) {
    const auto known = first_seen_ns_.find(pid);
    listed.emplace_hint(listed.end(), pid,
                        known != first_seen_ns_.end() ? known->second
                        : next_look_ns_ != 0          ? now
                                                      : 0);
  }
  first_seen_ns_ = std::move(listed);
  // Its id can be used again.
  std::erase_if(given_, [&](pid_t pid) { return !first_seen_ns_.contains(pid); });
}

std::vector<pid_t> Roster::take_newcomers() {
  const uint64_t now = monotonic_ns();
  if (!expects_newcomers() || now < next_look_ns_) return {};
  const uint64_t cpu_before_ns = own_cpu_time_ns();
  const bool is_full = now >= next_full_look_ns_;
  const std::string last_id = last_process_id();
  if (std::exchange(last_id_, last_id) != last_id || is_full) list_again(now);
  // It has executed another program, and may come back.
  if (is_full && selection_.is_only_by_name())
    std::erase_if(given_, [&](pid_t pid) { return !selection_.matches(pid); });
  std::vector<pid_t> found;
  for (const auto& [pid, since_ns] : first_seen_ns_) {
    if ((is_full || now - since_ns < kYoungNs) && !given_.contains(pid) && selection_.matches(pid) &&
        !is_dying(pid))
      found.push_back(pid);
  }
  const uint64_t cost_ns = own_cpu_time_ns() - cpu_before_ns;
  if (is_full) next_full_look_ns_ = now + std::max(kShortestFullRestNs, kRestPerFullLook * cost_ns);
  next_look_ns_ = now + std::max(kShortestRestNs, is_full ? 0 : kRestPerLook * cost_ns);
  return take_new(with_descendants(std::move(found)));
}

}  // namespace weft::process

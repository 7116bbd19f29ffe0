#include "features/profile/child_watch.h"

#include <algorithm>
#include <sstream>

#include "base/clock.h"
#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::profiling {
namespace {

constexpr uint64_t kRestPerLook = 10;

// The page faults of the children that it has waited for. Every child has some.
uint64_t faults_of_reaped_children(pid_t pid) {
  constexpr int kFieldsBefore = 8;  // after the name
  const Result<std::string> text = read_file(process::proc_path(pid, "stat"));
  std::istringstream fields(text ? text->substr(text->rfind(')') + 1) : "");
  std::string skipped;
  for (int field = 0; field < kFieldsBefore; field++) fields >> skipped;
  uint64_t faults = 0;
  fields >> faults;
  return faults;
}

}  // namespace

ChildWatch::ChildWatch(std::vector<pid_t> pids) : pids_(std::move(pids)) {
  look();
  counts_ = {};
}

void ChildWatch::look_if_due() {
  if (monotonic_ns() >= due_ns_) look();
}

void ChildWatch::look() {
  const uint64_t start_ns = monotonic_ns();
  uint64_t faults = 0;
  std::set<pid_t> children;
  for (const pid_t pid : pids_) {
    faults += faults_of_reaped_children(pid);
    for (const pid_t tid : process::list_threads(pid)) {
      for (const pid_t child : process::list_children(pid, tid)) children.insert(child);
    }
  }
  for (const pid_t child : children) counts_.seen += children_.contains(child) ? 0U : 1U;
  // The faults of one that leaves between the two readings show at the next look.
  const bool is_reaping = !std::ranges::includes(children, children_);
  if (faults > reaped_faults_ && !is_reaping && !was_reaping_) counts_.unseen++;
  reaped_faults_ = std::max(reaped_faults_, faults);
  was_reaping_ = is_reaping;
  children_ = std::move(children);
  due_ns_ = start_ns + kRestPerLook * (monotonic_ns() - start_ns);
}

}  // namespace weft::profiling

#include "features/profile/family_time.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::profiling {
namespace {

constexpr uint64_t kNanosecondsInSecond = 1'000'000'000;

uint64_t own_time_ns(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) return 0;
  return static_cast<uint64_t>(time.tv_sec) * kNanosecondsInSecond + static_cast<uint64_t>(time.tv_nsec);
}

// Of those that it has waited for.
uint64_t time_of_children_ns(pid_t pid) {
  constexpr int kFieldsAfterName = 13;
  const Result<std::string> text = read_file(process::proc_path(pid, "stat"));
  std::istringstream fields(text ? text->substr(text->rfind(')') + 1) : "");
  std::string skipped;
  for (int field = 0; field < kFieldsAfterName; field++) fields >> skipped;
  uint64_t in_user = 0;
  uint64_t in_kernel = 0;
  fields >> in_user >> in_kernel;
  return (in_user + in_kernel) * (kNanosecondsInSecond / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

}  // namespace

// Children's times are read first, so that one that is waited for meanwhile does not count twice.
void FamilyTime::update(std::span<const pid_t> processes, bool is_paused) {
  uint64_t total = 0;
  for (const pid_t pid : processes) total += counts_children_ ? time_of_children_ns(pid) : 0;
  for (const pid_t pid : processes) total += own_time_ns(pid);
  const uint64_t before = highest_ns_.value_or(total);
  highest_ns_ = std::max(before, total);
  if (!is_paused) used_ns_ += *highest_ns_ - before;
}

}  // namespace weft::profiling

#include "process/thread_stat.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/descriptor.h"
#include "base/text.h"
#include "process/proc_files.h"

namespace weft::process {

std::optional<ThreadStat> read_thread_stat(pid_t pid, pid_t tid) {
  // Counted from the field after the name.
  enum Field : uint8_t { kState = 0, kMinorFaults = 7, kMajorFaults = 9, kStackStart = 25 };
  const Result<std::string> text = read_file(proc_path(pid, "task/" + std::to_string(tid) + "/stat"));
  const size_t name_end = text ? text->rfind(')') : std::string::npos;
  if (name_end == std::string::npos) return std::nullopt;
  const size_t name_start = text->find('(') + 1;
  const std::vector<std::string_view> fields = split(std::string_view(*text).substr(name_end + 1));
  if (fields.size() <= kStackStart) return std::nullopt;
  return ThreadStat{
      fields[kState].front(), text->substr(name_start, name_end - name_start),
      std::string(fields[kMinorFaults]).append(fields[kMajorFaults]).append(fields[kStackStart])};
}

std::optional<ThreadTimes> reread_thread_times(int descriptor) {
  std::array<char, 96> text{};
  if (pread(descriptor, text.data(), text.size() - 1, 0) <= 0) return std::nullopt;
  char* rest = text.data();
  return ThreadTimes{std::strtoull(rest, &rest, 10), std::strtoull(rest, &rest, 10),
                     std::strtoull(rest, &rest, 10)};
}

std::optional<ThreadTimes> read_thread_times(pid_t tid) {
  const Result<Descriptor> file = Descriptor::open(proc_path(tid, "schedstat"), O_RDONLY);
  return file ? reread_thread_times(file->get()) : std::nullopt;
}

bool comes_from_wait(pid_t tid, uint64_t call, uint64_t turns_at_interrupt) {
  constexpr uint64_t kWaits[] = {SYS_epoll_wait, SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_poll,
                                 SYS_ppoll,      SYS_select,         SYS_pselect6,     SYS_futex,
                                 SYS_nanosleep,  SYS_clock_nanosleep};
  return std::ranges::count(kWaits, call) != 0 &&
         read_thread_times(tid).value_or(ThreadTimes{}).turns != turns_at_interrupt;
}

}  // namespace weft::process

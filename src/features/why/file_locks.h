// Finds the lock that refused a call, and who holds it. After the kernel's fs/locks.c.
#pragma once

#include <map>

#include "features/why/failure.h"

namespace weft::why {

// A line of /proc/locks.
struct FileLock {
  std::string kind;  // FLOCK, POSIX, OFDLCK, LEASE or DELEG
  bool is_exclusive = false;
  int32_t pid = 0;   // of the process that took it, which may have passed it on; -1 for an OFDLCK
  std::string file;  // MAJOR:MINOR:INODE
  int64_t first_byte = 0;
  int64_t last_byte = INT64_MAX;

  friend auto operator<=>(const FileLock&, const FileLock&) = default;
};

class FileLocks {
 public:
  // As the rules of rules.h.
  Result<void> examine(const Failure& failure);

 private:
  void read_table(const Failure& failure);
  const std::vector<int32_t>& holders_of(const FileLock& lock);

  // Reading the table takes the kernel milliseconds, so it serves all failures that came before it.
  uint64_t read_ns_ = 0;
  std::vector<FileLock> table_;
  std::map<FileLock, std::vector<int32_t>> holders_;
};

}  // namespace weft::why

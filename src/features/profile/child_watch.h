// Counts the children of processes through /proc, for a sampler that no event tells of them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <vector>

namespace weft::profiling {

class ChildWatch {
 public:
  struct Counts {
    uint32_t seen = 0;
    uint32_t unseen = 0;  // at least so many began and ended between two looks
  };

  // Those that they have now are not counted.
  explicit ChildWatch(std::vector<pid_t> pids);

  // Less often than it is called, if the process has many threads.
  void look_if_due();
  void look();
  [[nodiscard]] Counts counts() const { return counts_; }

 private:
  std::vector<pid_t> pids_;
  std::set<pid_t> children_;
  uint64_t reaped_faults_ = 0;
  bool was_reaping_ = false;
  uint64_t due_ns_ = 0;
  Counts counts_;
};

}  // namespace weft::profiling

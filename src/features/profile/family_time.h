// The CPU time that a set of processes has used, with that of threads and children that nobody saw.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

namespace weft::profiling {

class FamilyTime {
 public:
  explicit FamilyTime(bool counts_children) : counts_children_(counts_children) {}

  // `processes` are all that live now. Time since the last call is left out if `is_paused`.
  void update(std::span<const pid_t> processes, bool is_paused);
  // For when a process joins that has used time already.
  void start_anew() { highest_ns_.reset(); }
  // At least this much: a process that nobody in the set waits for takes its time with it.
  [[nodiscard]] uint64_t used_ns() const { return used_ns_; }

 private:
  bool counts_children_;
  std::optional<uint64_t> highest_ns_;
  uint64_t used_ns_ = 0;
};

}  // namespace weft::profiling

// Decides which value each write to one process's variable has left. A value is read some time after its
// write, so it counts only if no other write can have come between.
#pragma once

#include <deque>
#include <vector>

#include "recording/watch/hit.h"

namespace weft::recording {

class WriteHistory {
 public:
  // In the order of time. It has a value if that was read in its own thread, right after the write.
  void add(WatchHit hit) { waiting_.push_back(std::move(hit)); }
  // What weft has read, between these times.
  void add_reading(uint64_t begin_ns, uint64_t end_ns, uint64_t value);
  // Gives the hits that no later one can bear on. All up to `complete_until_ns` have been added.
  std::vector<WatchHit> take(uint64_t complete_until_ns);
  [[nodiscard]] uint64_t first_waiting_ns() const {
    return waiting_.empty() ? UINT64_MAX : waiting_.front().time_ns;
  }
  // Writes are missing somewhere up to then.
  void distrust_until(uint64_t time_ns) { distrusted_until_ns_ = time_ns; }
  void start_with(std::optional<uint64_t> value) { last_value_ = value; }

 private:
  struct Reading {
    uint64_t begin_ns;
    uint64_t end_ns;
    uint64_t value;
  };

  [[nodiscard]] size_t end_of_group() const;
  [[nodiscard]] std::optional<uint64_t> reading_between(uint64_t write_ns, uint64_t next_ns) const;

  std::deque<WatchHit> waiting_;
  std::deque<Reading> readings_;
  std::optional<uint64_t> last_value_;
  uint64_t distrusted_until_ns_ = 0;
};

}  // namespace weft::recording

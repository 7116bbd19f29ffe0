// One variable that the CPU watches, in all threads of a process and in the children that are followed.
#pragma once

#include <map>

#include "kernel/perf/rings.h"
#include "process/memory.h"
#include "recording/watch/value_reader.h"
#include "recording/watch/write_history.h"

namespace weft::recording {

class Watchpoint {
 public:
  struct Request {
    std::string location;
    int32_t pid = 0;
    RuntimeAddress address;
    uint8_t size = 0;
    bool copies_stacks = false;
    bool follows = false;
    bool is_one_of_many = false;
  };

  // It is off at first.
  Result<void> open(const Request& request);
  void start();
  void stop() { rings_.events().set_enabled(false); }

  // Gives those hits whose values are settled, in the order of time. With `is_last`, all.
  std::vector<WatchHit> poll(bool is_last);
  // No later hit is older.
  [[nodiscard]] uint64_t complete_until_ns() const;
  [[nodiscard]] uint64_t lost() const { return rings_.read_counts().lost; }
  [[nodiscard]] bool has_live_thread() const { return rings_.events().has_live_thread(); }
  [[nodiscard]] size_t doubtful_threads() const { return rings_.events().doubtful_threads(); }

 private:
  struct Process {
    WriteHistory history;
    std::optional<process::Memory> memory;
  };

  void read_rings();
  std::optional<uint64_t> read_value(int32_t pid, Process& process) const;

  Request request_;
  kernel::PerfRings rings_;
  std::optional<ValueReader> reader_;
  std::vector<WatchHit> fresh_;  // others of their time may still come
  std::map<int32_t, Process> processes_;
  std::optional<bool> sample_comes_first_;
  uint64_t sorted_until_ns_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace weft::recording

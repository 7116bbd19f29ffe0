// Finds the processes of a selection: those that run now, and for as long as it asks, those that come later.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "process/selection.h"

namespace weft::process {

class Roster {
 public:
  explicit Roster(Selection selection) : selection_(std::move(selection)) {}

  // All that belong to it now.
  [[nodiscard]] std::vector<pid_t> members() const;
  // Those of them that no earlier call has given, and that have not been noted.
  std::vector<pid_t> take_new_members();

  // Whether a process can come to belong to it other than by a fork.
  [[nodiscard]] bool expects_newcomers() const {
    return selection_.waits || !selection_.control_groups.empty();
  }
  // When to look for those, on the monotonic clock. The looks take a small share of a CPU.
  [[nodiscard]] std::optional<uint64_t> next_look_ns() const;
  std::vector<pid_t> take_newcomers();

  // It is traced, or has been.
  [[nodiscard]] bool knows(pid_t pid) const { return given_.contains(pid); }
  void note(pid_t pid) { given_.insert(pid); }

 private:
  [[nodiscard]] std::vector<pid_t> with_descendants(std::vector<pid_t> pids) const;
  std::vector<pid_t> take_new(std::vector<pid_t> pids);
  void list_again(uint64_t now);

  Selection selection_;
  std::set<pid_t> given_;
  std::map<pid_t, uint64_t> first_seen_ns_;  // of every process
  std::string last_id_;                      // that the kernel has handed out
  uint64_t next_look_ns_ = 0;
  uint64_t next_full_look_ns_ = 0;
};

}  // namespace weft::process

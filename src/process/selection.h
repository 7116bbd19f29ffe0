// The running processes that a user has asked for: by id, by name or by control group.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "error/result.h"

namespace weft::process {

struct Selection {
  std::vector<pid_t> pids;
  std::vector<std::string> names;
  std::vector<std::string> control_groups;  // as `normal_control_group` gives them
  bool takes_descendants = false;
  bool waits = false;  // for processes that match later

  [[nodiscard]] bool is_empty() const { return pids.empty() && !has_patterns(); }
  [[nodiscard]] bool has_patterns() const { return !names.empty() || !control_groups.empty(); }
  // Then a child has its parent's name, and stays only until it executes a program with another.
  [[nodiscard]] bool is_only_by_name() const { return !names.empty() && !takes_descendants; }
  // By its name or its control group. Weft's own processes never do.
  [[nodiscard]] bool matches(pid_t pid) const;
  // For a process that may have ended: whether the name that the kernel has for it can be one of `names`.
  [[nodiscard]] bool has_short_name(std::string_view name) const;

  // Such as "named nginx". Empty for ids.
  [[nodiscard]] std::string describe() const;
  // For when nothing matches.
  [[nodiscard]] Error explain_no_match() const;
};

// A path becomes one from the hierarchy's root, also if it begins with the mount point.
std::string normal_control_group(std::string_view typed);

// It runs weft's executable.
bool is_weft(pid_t pid);

}  // namespace weft::process

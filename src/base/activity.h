// While work lasts, a line on the terminal says what it is. Nothing is written if standard error is none.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace weft {

// Of several, the latest is shown.
class Activity {
 public:
  explicit Activity(std::string what);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  // Without it, the line gives the time so far.
  void set_share(uint64_t done, uint64_t whole) {
    percent_ = whole != 0 ? static_cast<int>(100 * done / whole) : -1;
  }

 private:
  friend class ActivityLine;

  std::string what_;
  std::atomic<int> percent_ = -1;
  uint64_t started_ns_;
};

// Before anything else is written to the terminal.
void clear_activity_line();

}  // namespace weft

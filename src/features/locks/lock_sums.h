// Adds up the lock tables of all threads. The target may have written anything to them.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "features/locks/lock_area.h"
#include "recording/instrument.h"

namespace weft::locks {

void add_lock_counts(layout::LockCounts& sum, const layout::LockCounts& counts);

struct LockSums {
  struct Key {
    int32_t pid = 0;
    uint64_t lock = 0;
    uint64_t site = 0;
    trace::AddressSpaceId space = 0;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  struct Row {
    layout::LockCounts counts{};
    uint64_t last_change = 0;  // when one of its threads last began a hold of the lock, or ended another's
  };

  struct Open {
    Key key;
    int32_t tid = 0;
    bool is_waiting = false;
    bool found_busy = false;
    uint64_t since = 0;
    uint64_t until = 0;
  };

  // What a thread had counted at a reset, in the order of its rows.
  struct Baseline {
    std::vector<layout::LockCounts> rows;
    uint64_t lost = 0;
  };

  // A maximum cannot be taken off later, so this clears those in the thread's table.
  static Baseline take_baseline(const recording::ThreadArea& thread);
  void add_thread(const recording::ThreadArea& thread, const Baseline& baseline, uint64_t now);
  // Adds the rows whose lock or site is at such an address, and takes them into the baseline.
  void move_rows(const recording::ThreadArea& thread, Baseline& baseline,
                 const std::function<bool(RuntimeAddress)>& is_wanted);
  // Of a thread that has ended, so that they are not added again.
  static void forget_rows(const recording::ThreadArea& thread);
  // Without holds that another thread has ended, and without calls that were not waiting.
  [[nodiscard]] std::vector<Open> still_open() const;

  std::map<Key, Row> rows;
  std::vector<Open> open;
  uint64_t lost = 0;

 private:
  // Null if there is no room.
  Row* add_row(const Key& key, const layout::LockCounts& counts);
};

}  // namespace weft::locks

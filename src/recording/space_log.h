// The address spaces that one process has had. The main thread adds each before code can run in it, so the
// collector knows the space of every record, however late it comes to read that.
#pragma once

#include <deque>
#include <mutex>

#include "trace/items.h"
#include "trace/records.h"

namespace weft::recording {

class SpaceLog {
 public:
  struct Period {
    trace::AddressSpaceId space = 0;
    uint64_t until = UINT64_MAX;  // ticks
  };

  explicit SpaceLog(trace::AddressSpaceId first) : changes_{{first}} {}

  // `tables_taken` is SharedHeader::tables_taken, now that the tables have no rows of the old space.
  void change(trace::AddressSpaceId space, uint32_t tables_taken);

  [[nodiscard]] Period period_at(uint64_t ticks) const;
  [[nodiscard]] trace::AddressSpaceId at(uint64_t ticks) const { return period_at(ticks).space; }
  [[nodiscard]] trace::AddressSpaceId latest() const { return at(UINT64_MAX); }
  // Of the rows that were made after the keeper had emptied the tables that often.
  [[nodiscard]] trace::AddressSpaceId of_tables(uint32_t tables_taken) const;

 private:
  struct Change {
    trace::AddressSpaceId space = 0;
    uint64_t ticks = 0;
    uint32_t tables_taken = 0;
  };

  mutable std::mutex mutex_;
  std::deque<Change> changes_;
};

// Divides one thread's records, which are whole, into those of each space.
template <typename Visit>
void for_each_space(const SpaceLog& spaces, ByteView records, const Visit& visit) {
  while (const std::optional<trace::RecordFrame> first = trace::first_record(records)) {
    const SpaceLog::Period period = spaces.period_at(first->ticks);
    size_t size = period.until == UINT64_MAX ? records.size() : first->size;
    while (const std::optional<trace::RecordFrame> next = trace::first_record(records.subspan(size))) {
      if (next->ticks >= period.until) break;
      size += next->size;
    }
    visit(period.space, records.first(size));
    records = records.subspan(size);
  }
}

}  // namespace weft::recording

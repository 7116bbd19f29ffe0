#include "recording/space_log.h"

#include <algorithm>

namespace weft::recording {

void SpaceLog::change(trace::AddressSpaceId space, uint32_t tables_taken) {
  const std::scoped_lock lock(mutex_);
  changes_.push_back({space, read_ticks(), tables_taken});
}

SpaceLog::Period SpaceLog::period_at(uint64_t ticks) const {
  const std::scoped_lock lock(mutex_);
  const auto next = std::partition_point(changes_.begin() + 1, changes_.end(),
                                         [&](const Change& change) { return change.ticks <= ticks; });
  return {std::prev(next)->space, next != changes_.end() ? next->ticks : UINT64_MAX};
}

trace::AddressSpaceId SpaceLog::of_tables(uint32_t tables_taken) const {
  const std::scoped_lock lock(mutex_);
  const auto next = std::partition_point(changes_.begin() + 1, changes_.end(), [&](const Change& change) {
    return change.tables_taken <= tables_taken;
  });
  return std::prev(next)->space;
}

}  // namespace weft::recording

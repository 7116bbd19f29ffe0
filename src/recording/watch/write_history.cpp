#include "recording/watch/write_history.h"

#include <algorithm>

namespace weft::recording {
namespace {

// From a write to the kernel's note of it. That takes some microseconds, in which the thread is not
// preempted.
constexpr uint64_t kLongestTrapNs = 1'000'000;
// Threads that never stop racing must not hold the output back.
constexpr uint64_t kLongestGroupNs = 500'000'000;
constexpr size_t kMostReadings = 4096;

bool are_of_one_thread(const WatchHit& one, const WatchHit& other) {
  return one.cpu == other.cpu || (one.thread && other.thread && one.thread->tid == other.thread->tid);
}

}  // namespace

void WriteHistory::add_reading(uint64_t begin_ns, uint64_t end_ns, uint64_t value) {
  if (readings_.size() == kMostReadings) readings_.pop_front();
  readings_.push_back({begin_ns, end_ns, value});
}

// A group has the first hit, and all that may have raced with one of the group.
size_t WriteHistory::end_of_group() const {
  size_t end = 1;
  size_t member = 0;
  for (size_t next = 1; next < waiting_.size(); next++) {
    if (waiting_[next].time_ns > waiting_[std::max(end - 1, member)].time_ns + kLongestTrapNs) break;
    if (!are_of_one_thread(waiting_[next], waiting_[next - 1])) {
      end = next + 1;
      member = next;
    } else if (end > 1 && waiting_[next].time_ns <= waiting_[member].time_ns + kLongestTrapNs) {
      end = next + 1;
    } else if (end > 1) {
      break;
    }
  }
  return end;
}

std::optional<uint64_t> WriteHistory::reading_between(uint64_t write_ns, uint64_t next_ns) const {
  const auto reading = std::ranges::lower_bound(readings_, write_ns, {}, &Reading::begin_ns);
  if (reading == readings_.end() || reading->end_ns + kLongestTrapNs > next_ns) return std::nullopt;
  return reading->value;
}

// Each write is followed by its own reading. So if one was overtaken, two later readings have no write
// between them, and are equal. From the last such pair on, writes and readings take turns.
std::vector<WatchHit> WriteHistory::take(uint64_t complete_until_ns) {
  std::vector<WatchHit> settled;
  while (!waiting_.empty()) {
    const size_t end = end_of_group();
    const bool is_open = waiting_[end - 1].time_ns + 2 * kLongestTrapNs > complete_until_ns;
    if (is_open && waiting_.front().time_ns + kLongestGroupNs > complete_until_ns) break;
    const uint64_t next_ns = end < waiting_.size() ? waiting_[end].time_ns : complete_until_ns;
    const std::optional<uint64_t> late = reading_between(waiting_[end - 1].time_ns, next_ns);
    const bool may_be_read = !waiting_[end - 1].value && !late && end == waiting_.size();
    if (may_be_read && waiting_[end - 1].time_ns + kLongestGroupNs > complete_until_ns) break;

    size_t first_sure = is_open ? end : 0;
    for (size_t index = 1; index < end; index++) {
      const std::optional<uint64_t>& value = waiting_[index].value;
      if (!value || !waiting_[index - 1].value || value == waiting_[index - 1].value)
        first_sure = std::max(first_sure, index + 1);
    }
    if (end == 1 && !waiting_[0].value) waiting_[0].value = late;
    for (size_t index = 0; index < end; index++, waiting_.pop_front()) {
      WatchHit& hit = settled.emplace_back(std::move(waiting_.front()));
      const bool is_trusted = hit.time_ns > distrusted_until_ns_;
      if (index < first_sure || !is_trusted) hit.value.reset();
      hit.old = std::exchange(last_value_, hit.value);
      if (index < first_sure || !is_trusted) hit.old.reset();
    }
  }
  return settled;
}

}  // namespace weft::recording

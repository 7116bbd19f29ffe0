#include "gdb/tracing/record_merger.h"

#include <algorithm>
#include <queue>

#include "trace/records.h"

namespace weft::gdb {
namespace {

struct DueRecords {
  int32_t tid = 0;
  ByteView records;

  [[nodiscard]] uint64_t ticks() const { return trace::frame_of(records).ticks; }
  bool operator>(const DueRecords& other) const { return ticks() > other.ticks(); }
};

// The bytes of the records from `start` on that are not later than `ticks`, and of those before.
size_t length_until(ByteView records, size_t start, uint64_t ticks) {
  size_t length = start;
  while (const std::optional<trace::RecordFrame> next = trace::first_record(records.subspan(length))) {
    if (next->ticks > ticks) break;
    length += next->size;
  }
  return length;
}

}  // namespace

ByteView RecordMerger::pass_if_alone(int32_t tid, ByteView records, uint64_t ticks,
                                     const TraceEngine::RecordVisitor& visit) {
  const size_t length = length_until(records, 0, ticks);
  const auto is_anothers = [&](const auto& thread) {
    return thread.first != tid && !thread.second.records.empty();
  };
  if (length == 0 || std::ranges::any_of(threads_, is_anothers)) return records;
  Waiting& earlier = threads_[tid];
  visit(tid, earlier.records);
  earlier.records.clear();
  earlier.overdue = 0;
  visit(tid, records.first(length));
  return records.subspan(length);
}

bool RecordMerger::release(uint64_t ticks, const TraceEngine::RecordVisitor& visit) {
  std::erase_if(threads_, [](const auto& thread) { return thread.second.records.empty(); });
  std::priority_queue<DueRecords, std::vector<DueRecords>, std::greater<>> due;
  for (auto& [tid, waiting] : threads_) {
    waiting.overdue = length_until(waiting.records, waiting.overdue, ticks);
    if (waiting.overdue != 0) due.push({tid, ByteView(waiting.records).first(waiting.overdue)});
  }
  while (!due.empty()) {
    const auto [tid, records] = due.top();
    due.pop();
    const size_t length = due.empty() ? records.size() : length_until(records, 0, due.top().ticks());
    visit(tid, records.first(length));
    if (length < records.size()) due.push({tid, records.subspan(length)});
  }
  for (auto& [tid, waiting] : threads_) {
    waiting.records.erase(waiting.records.begin(),
                          waiting.records.begin() + static_cast<ptrdiff_t>(waiting.overdue));
    waiting.overdue = waiting.records.size();
  }
  return !threads_.empty();
}

}  // namespace weft::gdb

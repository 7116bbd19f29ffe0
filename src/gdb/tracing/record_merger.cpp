#include "gdb/tracing/record_merger.h"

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

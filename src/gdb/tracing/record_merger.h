// Puts the records of all threads in the order of their hits.
#pragma once

#include <functional>
#include <map>

#include "gdb/trace_engine.h"

namespace weft::gdb {

// Threads are read one after another, so a record from after the reading began may have come without an
// earlier one of another thread. It waits for the next round. One from before that is still unpublished
// belongs to a hit that has not ended, and may come anywhere.
class RecordMerger {
 public:
  // Takes whole records only.
  void add(int32_t tid, ByteView records) { append(threads_[tid].records, records); }
  // For the thread that is read last. If no other has records, those that are due need no merging, which
  // would copy a whole ring through the caches. Returns the rest.
  ByteView pass_if_alone(int32_t tid, ByteView records, uint64_t ticks,
                         const TraceEngine::RecordVisitor& visit);
  // Ends a round that began at `ticks`. False if there was nothing.
  bool release(uint64_t ticks, const TraceEngine::RecordVisitor& visit);

 private:
  struct Waiting {
    Bytes records;
    size_t overdue = 0;  // the bytes from earlier rounds
  };

  std::map<int32_t, Waiting> threads_;
};

}  // namespace weft::gdb

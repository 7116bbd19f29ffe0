// Weaves each thread's user and kernel records into one sequence, whose ticks never go back.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "layout/ring_stamp.h"
#include "trace/items.h"

namespace weft::recording {

class ThreadMerger {
 public:
  struct ThreadId {
    int32_t pid = 0;
    int32_t tid = 0;

    friend auto operator<=>(ThreadId, ThreadId) = default;
  };
  struct Batch {
    ThreadId thread;
    trace::AddressSpaceId space = 0;
    Bytes records;
  };

  // `place` is that of the first record; the others follow it in the same block.
  void add_user(ThreadId thread, trace::AddressSpaceId space, ByteView records, layout::RingPlace place);
  // `ticks` are converted from another clock, so they yield to the stamp.
  void add_kernel(ThreadId thread, size_t source, ByteView record, uint64_t ticks,
                  const layout::RingStamp& stamp);

  // All records up to `ticks` have been added. No record of a later call has fewer ticks.
  std::vector<Batch> take_until(uint64_t ticks);
  [[nodiscard]] size_t held_bytes() const { return held_bytes_; }

 private:
  struct UserMark {
    layout::RingPlace place;
    trace::AddressSpaceId space = 0;
  };
  template <typename Mark>
  struct Queue {
    struct Entry {
      uint64_t ticks;
      uint32_t size;
      Mark mark;
    };

    [[nodiscard]] const Entry* front() const { return next < entries.size() ? &entries[next] : nullptr; }
    void push(ByteView record, uint64_t ticks, const Mark& mark);
    void move_front_to(Bytes& out, uint64_t ticks);
    void drop_taken();

    std::vector<Entry> entries;
    Bytes bytes;
    size_t next = 0;
    size_t offset = 0;
  };
  using UserQueue = Queue<UserMark>;
  using KernelQueue = Queue<layout::RingStamp>;
  struct Thread {
    UserQueue user;
    std::vector<KernelQueue> kernel;  // by source
  };

  static KernelQueue* next_source(Thread& thread);
  static bool comes_first(const UserQueue::Entry& record, const KernelQueue& kernel);
  void take_from(ThreadId id, Thread& thread, uint64_t until, std::vector<Batch>& batches) const;

  std::map<ThreadId, Thread> threads_;
  size_t held_bytes_ = 0;
  uint64_t floor_ = 0;
};

}  // namespace weft::recording

// The latest records of the kernel's sources, in fixed memory for each source.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/bytes.h"
#include "layout/ring_stamp.h"

namespace weft::recording::flight {

// False for a trigger's mark that follows its probe's event.
using IsEvent = std::function<bool(ByteView record)>;

// Events that made room for later ones.
struct Gap {
  uint64_t events = 0;
  uint64_t until = 0;  // the ticks of the last

  void add(uint64_t count, uint64_t ticks) {
    events += count;
    if (count != 0 && ticks > until) until = ticks;
  }
};

struct KernelMark {
  int32_t pid = 0;
  int32_t tid = 0;
  layout::RingStamp stamp;
  uint32_t space = 0;
  uint16_t source = 0;
  bool has_space = false;
  bool is_written = false;
};

class KernelHistory {
 public:
  using Visit = std::function<void(KernelMark& mark, ByteView record)>;

  KernelHistory(size_t bytes_per_source, IsEvent is_event)
      : bytes_per_source_(bytes_per_source), is_event_(std::move(is_event)) {}

  // A record waits until it is known not to come after a trigger, whose history it would overwrite.
  void add_waiting(const KernelMark& mark, ByteView record, uint64_t ticks);
  [[nodiscard]] size_t waiting_bytes() const { return waiting_.size(); }
  void for_each_waiting(const Visit& visit) { for_each_in(waiting_, visit); }
  // Lets in those that are no later than `ticks`, and shows each to `visit`.
  void admit(uint64_t ticks, const Visit& visit);

  // Each source's oldest first.
  void for_each(const Visit& visit);
  // As if all that were let in had been overwritten.
  void clear();

  Gap overwritten;
  Gap overwritten_unwritten;  // and that no snapshot has told of yet
  std::map<uint32_t, uint64_t> unwritten_by_schema;

 private:
  struct Ring {
    std::vector<Bytes> chunks;
    size_t current = 0;
  };

  static void for_each_in(Bytes& entries, const Visit& visit);
  void keep(const KernelMark& mark, ByteView record);
  void forget(Bytes& chunk);

  size_t bytes_per_source_;
  IsEvent is_event_;
  Bytes waiting_;
  std::vector<Ring> rings_;
};

}  // namespace weft::recording::flight

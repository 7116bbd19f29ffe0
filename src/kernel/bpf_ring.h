// The reading side of a BPF_MAP_TYPE_RINGBUF. Unlike libbpf's, it tells whether it has seen everything.
#pragma once

#include <functional>
#include <memory>

#include "base/mapping.h"
#include "kernel/source.h"

namespace weft::kernel {

class BpfRing {
 public:
  // `size` is the map's max_entries. The map must outlive the ring.
  static Result<BpfRing> open(int descriptor, size_t size);
  // The size for a ring that holds at least `bytes`.
  static uint32_t size_for(uint64_t bytes);

  // Visits what was submitted, oldest first. The progress is exact for writers that read the clock after
  // they reserve, and leaves a margin for others. Nothing waits on the ring: submit with BPF_RB_NO_WAKEUP.
  Source::Progress read(const std::function<void(ByteView)>& visit);

 private:
  struct Unmapper {
    size_t size;
    void operator()(uint8_t* start) const;
  };
  using View = std::unique_ptr<uint8_t, Unmapper>;

  BpfRing(Mapping consumer, View producer, size_t size)
      : consumer_(std::move(consumer)), producer_(std::move(producer)), size_(size) {}

  Mapping consumer_;
  View producer_;  // a page with the position, then the data twice
  size_t size_;
  // All that is older than `goal_ns_` lies before the position `goal_`.
  uint64_t goal_ = 0;
  uint64_t goal_ns_ = 0;
  uint64_t complete_until_ns_ = 0;
};

}  // namespace weft::kernel

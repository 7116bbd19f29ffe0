// The frames of a run, kept as the records that their tracepoints wrote.
#pragma once

#include <deque>
#include <functional>

#include "base/bytes.h"

namespace weft::gdb {

class FrameBuffer {
 public:
  static constexpr uint64_t kDefaultCapacity = 5 << 20;

  // Takes frames of `size` bytes each, and says how many it had room for. A circular buffer makes room by
  // dropping its oldest frames.
  uint64_t add(ByteView frames, size_t size);
  void clear();
  // Frames are counted from the run's first. Visits them in order, until `visit` gives false.
  void visit_from(uint64_t first, const std::function<bool(ByteView records)>& visit) const;

  [[nodiscard]] uint64_t dropped() const { return dropped_; }
  [[nodiscard]] uint64_t created() const { return created_; }
  [[nodiscard]] uint64_t free_bytes() const { return capacity - std::min(used_, capacity); }

  uint64_t capacity = kDefaultCapacity;
  bool is_circular = false;

 private:
  // Each frame has its size in place of its first ticks.
  struct Chunk {
    Bytes bytes;
    size_t begin = 0;
    size_t end = 0;
    uint64_t frames = 0;
    size_t common_size = 0;  // if its frames have one, they can be dropped without fetching them

    [[nodiscard]] ByteView frame_at(size_t offset) const;
  };

  void store(ByteView frames, size_t size);
  void drop_oldest(uint64_t wanted);

  std::deque<Chunk> chunks_;
  Bytes spare_;
  uint64_t used_ = 0;
  uint64_t dropped_ = 0;
  uint64_t created_ = 0;
};

}  // namespace weft::gdb

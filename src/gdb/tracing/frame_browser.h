// Finds frames for GDB, and answers from the one that is selected.
#pragma once

#include "gdb/tracing/trace_run.h"

namespace weft::gdb {

class FrameBrowser {
 public:
  FrameBrowser(const TraceRun& run, const FrameBuffer& frames) : run_(run), frames_(frames) {}

  // Each takes a packet's text after its name.
  Result<std::string> find(PacketReader& packet);
  // The frames as a trace file has them.
  Result<std::string> read_buffer(PacketReader& packet, size_t register_block_size);

  Result<void> write_frames(int descriptor) const;

  [[nodiscard]] const std::optional<TraceFrame>& selected() const { return selected_; }
  void unselect() { selected_.reset(); }

 private:
  // GDB reads the buffer in order, while frames may come and go.
  struct Reading {
    uint64_t offset = 0;  // of `bytes`
    Bytes bytes;
    uint64_t next_frame = 0;
    uint64_t end_frame = 0;
    size_t register_block_size = kRegisterBlockSize;
  };

  std::string select_first(uint64_t from, const std::function<bool(const TracepointDefinition&)>& matches);
  [[nodiscard]] Reading start_reading() const { return {.end_frame = frames_.created()}; }
  // Encodes frames until there are `size` bytes, or no more frames.
  void fill(Reading& reading, size_t size) const;

  const TraceRun& run_;
  const FrameBuffer& frames_;
  std::optional<TraceFrame> selected_;
  uint64_t selected_number_ = 0;
  Reading reading_;
};

}  // namespace weft::gdb

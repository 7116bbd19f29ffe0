#include "gdb/tracing/frame_buffer.h"

#include <utility>

namespace weft::gdb {
namespace {

constexpr size_t kFrameChunkSize = 64 << 10;

}  // namespace

ByteView FrameBuffer::Chunk::frame_at(size_t offset) const {
  return ByteView(bytes).subspan(offset, *read_at<uint64_t>(bytes, offset));
}

bool FrameBuffer::add(ByteView records) {
  const uint64_t size = records.size();
  if (size > capacity) return false;
  while (used_ + size > capacity) {
    if (!is_circular) return false;
    drop_oldest();
  }
  if (chunks_.empty() || chunks_.back().bytes.size() - chunks_.back().end < size) {
    spare_.resize(std::max(kFrameChunkSize, size));
    chunks_.push_back({std::exchange(spare_, {})});
  }
  Chunk& chunk = chunks_.back();
  std::memcpy(&chunk.bytes[chunk.end], records.data(), size);
  std::memcpy(&chunk.bytes[chunk.end], &size, sizeof size);
  chunk.end += size;
  chunk.common_size = chunk.frames == 0 || chunk.common_size == size ? size : 0;
  chunk.frames++;
  used_ += size;
  created_++;
  return true;
}

void FrameBuffer::drop_oldest() {
  Chunk& chunk = chunks_.front();
  const size_t size = chunk.common_size != 0 ? chunk.common_size : chunk.frame_at(chunk.begin).size();
  chunk.begin += size;
  used_ -= size;
  dropped_++;
  if (--chunk.frames != 0) return;
  spare_ = std::move(chunk.bytes);
  chunks_.pop_front();
}

void FrameBuffer::clear() {
  chunks_.clear();
  used_ = dropped_ = created_ = 0;
}

void FrameBuffer::visit_from(uint64_t first, const std::function<bool(ByteView)>& visit) const {
  uint64_t number = dropped_;
  for (const Chunk& chunk : chunks_) {
    if (number + chunk.frames <= first) {
      number += chunk.frames;
      continue;
    }
    for (size_t offset = chunk.begin; offset < chunk.end; number++) {
      const ByteView frame = chunk.frame_at(offset);
      if (number >= first && !visit(frame)) return;
      offset += frame.size();
    }
  }
}

}  // namespace weft::gdb

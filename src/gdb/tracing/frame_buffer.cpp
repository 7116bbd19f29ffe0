#include "gdb/tracing/frame_buffer.h"

#include <algorithm>
#include <utility>

namespace weft::gdb {
namespace {

constexpr size_t kFrameChunkSize = 64 << 10;
// So that little of a chunk stays unused.
constexpr size_t kLargestCopy = kFrameChunkSize / 16;

}  // namespace

ByteView FrameBuffer::Chunk::frame_at(size_t offset) const {
  return ByteView(bytes).subspan(offset, *read_at<uint64_t>(bytes, offset));
}

uint64_t FrameBuffer::add(ByteView frames, size_t size) {
  const uint64_t before = created_;
  while (!frames.empty()) {
    const uint64_t room = is_circular ? capacity : free_bytes();
    const size_t count = std::min({frames.size(), room, std::max(kLargestCopy, size)}) / size;
    if (count == 0) break;
    while (used_ + count * size > capacity) drop_oldest(used_ + count * size - capacity);
    store(frames.first(count * size), size);
    frames = frames.subspan(count * size);
  }
  return created_ - before;
}

void FrameBuffer::store(ByteView frames, size_t size) {
  if (chunks_.empty() || chunks_.back().bytes.size() - chunks_.back().end < frames.size()) {
    spare_.resize(std::max(kFrameChunkSize, size));
    chunks_.push_back({.bytes = std::exchange(spare_, {}), .common_size = size});
  }
  Chunk& chunk = chunks_.back();
  std::memcpy(&chunk.bytes[chunk.end], frames.data(), frames.size());
  for (size_t offset = 0; offset < frames.size(); offset += size)
    std::memcpy(&chunk.bytes[chunk.end + offset], &size, sizeof size);
  if (chunk.common_size != size) chunk.common_size = 0;
  chunk.end += frames.size();
  chunk.frames += frames.size() / size;
  used_ += frames.size();
  created_ += frames.size() / size;
}

// At least one frame, and no more than it takes to free `wanted` bytes.
void FrameBuffer::drop_oldest(uint64_t wanted) {
  Chunk& chunk = chunks_.front();
  const bool are_alike = chunk.common_size != 0;
  const size_t size = are_alike ? chunk.common_size : chunk.frame_at(chunk.begin).size();
  const uint64_t count = are_alike ? std::min(chunk.frames, (wanted + size - 1) / size) : 1;
  chunk.begin += count * size;
  used_ -= count * size;
  dropped_ += count;
  chunk.frames -= count;
  if (chunk.frames != 0) return;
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

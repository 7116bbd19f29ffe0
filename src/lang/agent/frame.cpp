#include "lang/agent/frame.h"

#include "trace/schema.h"

namespace weft::agent {
namespace {

using trace::ValueStatus;

void read_memory_block(const FrameBlock& block, ValueStatus status, ByteView record, Frame& frame) {
  TailSpan span{block.data, block.size};
  if (block.kind != FrameBlock::Kind::memory)
    span = read_at<TailSpan>(record, block.data).value_or(TailSpan{});
  const std::optional<ByteView> bytes = slice(record, span.offset, span.size);
  const std::optional<uint64_t> base = block.base != 0 ? read_at<uint64_t>(record, block.base) : 0;
  if (!bytes || !base) return;
  CollectedMemory memory{*base + block.number, Bytes(bytes->begin(), bytes->end())};
  if (block.kind == FrameBlock::Kind::string && status == ValueStatus::present) {
    const uint64_t bound = block.bound != 0 ? read_at<uint64_t>(record, block.bound).value_or(0) : block.size;
    if (bytes->size() < bound) memory.bytes.push_back(0);
  }
  if (!memory.bytes.empty()) frame.memory.push_back(std::move(memory));
}

}  // namespace

void read_part(const FramePart& part, ByteView record, Frame& frame) {
  for (const FrameBlock& block : part.blocks) {
    const ValueStatus status =
        block.status == 0 ? ValueStatus::present
                          : read_at<ValueStatus>(record, block.status).value_or(ValueStatus::unreadable);
    if (status > ValueStatus::truncated) continue;
    if (block.kind == FrameBlock::Kind::registers) {
      frame.registers = read_at<Frame::Registers>(record, block.data);
    } else if (block.kind == FrameBlock::Kind::vector) {
      if (const auto halves = read_at<std::array<uint64_t, 2>>(record, block.data))
        frame.vectors[block.number] = *halves;
    } else if (block.kind == FrameBlock::Kind::variable) {
      if (const auto value = read_at<uint64_t>(record, block.data))
        frame.variables.emplace_back(static_cast<uint16_t>(block.number), *value);
    } else {
      read_memory_block(block, status, record, frame);
    }
  }
}

}  // namespace weft::agent

#include "trace/packing.h"

#include <utility>

#include "trace/records.h"

namespace weft::trace {
namespace {

uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  *out++ = static_cast<uint8_t>(value);
  return out;
}

// Most are one byte long.
uint64_t take_varint(ByteView& bytes, bool& failed) {
  if (!bytes.empty() && bytes.front() < 0x80) return std::exchange(bytes, bytes.subspan(1)).front();
  ByteReader reader(bytes);
  const uint64_t value = reader.uleb128();
  failed |= reader.failed();
  bytes = bytes.subspan(reader.offset());
  return value;
}

// Makes small negative differences small numbers.
uint64_t zigzag(uint64_t difference) { return (difference << 1) ^ -(difference >> 63); }
uint64_t unzigzag(uint64_t number) { return (number >> 1) ^ -(number & 1); }

// How many records of the first one's size follow each other.
size_t run_length(ByteView records, size_t record_size) {
  size_t count = 0;
  for (size_t offset = 0; offset + record_size <= records.size(); offset += record_size, count++) {
    uint16_t size = 0;
    std::memcpy(&size, records.data() + offset + offsetof(RecordHeader, size), sizeof size);
    if (size != record_size) break;
  }
  return count;
}

}  // namespace

void BlockLayout::clear() {
  for (const size_t words : word_counts_) by_word_count_[words].clear();
  word_counts_.clear();
  all_.clear();
  size_ = 0;
}

void BlockLayout::add(size_t record_size, size_t count) {
  std::vector<Stretch>& same_size = by_word_count_[record_size / kRecordAlignment];
  if (same_size.empty()) word_counts_.push_back(record_size / kRecordAlignment);
  const Stretch stretch{size_, size_ + count * record_size, record_size};
  all_.push_back(stretch);
  same_size.push_back(stretch);
  size_ = stretch.end;
}

std::optional<ByteView> RecordPacker::pack(ByteView& records) {
  const ByteView block = records.first(std::min(records.size(), kMaxBlockSize));
  uint8_t* out = buffer_.data();
  layout_.clear();
  while (const auto header = first_record(block.subspan(layout_.size()))) {
    const size_t count = run_length(block.subspan(layout_.size()), header->size);
    out = put_varint(put_varint(out, header->size / kRecordAlignment), count);
    layout_.add(header->size, count);
  }
  if (layout_.size() == 0) return std::nullopt;
  out = put_varint(out, 0);

  layout_.for_each_column([&](const std::vector<BlockLayout::Stretch>& stretches, size_t offset_in_record) {
    // Locals, because a byte store could otherwise change any of them as far as the compiler knows.
    const uint8_t* const column = block.data() + offset_in_record;
    uint8_t* cursor = out;
    uint64_t previous = 0;
    for (const auto [begin, end, record_size] : stretches) {
      for (size_t offset = begin; offset < end; offset += record_size) {
        uint64_t word = 0;
        std::memcpy(&word, column + offset, sizeof word);
        cursor = put_varint(cursor, zigzag(word - previous));
        previous = word;
      }
    }
    out = cursor;
  });
  records = records.subspan(layout_.size());
  return ByteView(buffer_.data(), out);
}

std::optional<ByteView> RecordPacker::unpack(ByteView packed) {
  ByteReader reader(packed);
  layout_.clear();
  while (const uint64_t words = reader.uleb128()) {
    const uint64_t count = reader.uleb128();
    if (words > kMaxRecordSize / kRecordAlignment) return std::nullopt;
    const size_t size = words * kRecordAlignment;
    if (count == 0 || count > (kMaxBlockSize - layout_.size()) / size) return std::nullopt;
    layout_.add(size, count);
  }

  ByteView columns = packed.subspan(reader.offset());
  bool failed = reader.failed();
  layout_.for_each_column([&](const std::vector<BlockLayout::Stretch>& stretches, size_t offset_in_record) {
    uint8_t* const column = buffer_.data() + offset_in_record;
    ByteView rest = columns;
    uint64_t word = 0;
    for (const auto [begin, end, record_size] : stretches) {
      for (size_t offset = begin; offset < end; offset += record_size) {
        word += unzigzag(take_varint(rest, failed));
        std::memcpy(column + offset, &word, sizeof word);
      }
    }
    columns = rest;
  });
  if (failed || !columns.empty()) return std::nullopt;
  return ByteView(buffer_.data(), layout_.size());
}

}  // namespace weft::trace

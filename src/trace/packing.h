// Shrinks records before they are compressed: each 8-byte word becomes its difference from the same word of
// the last record of that size, and these are stored column by column. zstd alone is slower and saves less.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/record.h"

namespace weft::trace {

// Of the records in one block. A block is crossed once per column, so it should stay in the cache.
constexpr size_t kMaxBlockSize = 256 << 10;

// Where the records of a block start.
class BlockLayout {
 public:
  // Records of one size that follow each other.
  struct Stretch {
    size_t begin = 0;
    size_t end = 0;
    size_t record_size = 0;
  };

  void clear();
  void add(size_t record_size, size_t count);
  [[nodiscard]] size_t size() const { return size_; }

  // Calls `visit(stretches, offset_in_record)` for each column, in the order of the file.
  template <typename Visit>
  void for_each_column(Visit visit) const {
    visit(all_, 0);
    for (const size_t words : word_counts_) {
      for (size_t word = 1; word < words; word++) visit(by_word_count_[words], word * kRecordAlignment);
    }
  }

 private:
  size_t size_ = 0;
  std::vector<Stretch> all_;
  std::vector<size_t> word_counts_;  // in order of first use
  std::array<std::vector<Stretch>, kMaxRecordSize / kRecordAlignment + 1> by_word_count_;
};

// What it returns lives until its next call.
class RecordPacker {
 public:
  // Takes one block from the front of `records`. Fails if they do not start with a whole record.
  std::optional<ByteView> pack(ByteView& records);
  // Fails on bytes that `pack` did not make. The records' own headers are still to be checked.
  std::optional<ByteView> unpack(ByteView packed);

 private:
  BlockLayout layout_;
  Bytes buffer_ = Bytes(2 * kMaxBlockSize);
};

}  // namespace weft::trace

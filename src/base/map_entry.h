// The frame of an entry of a probe's map: a header, the keys that are numbers, those that are texts, and the
// value. A number is a word. A text is a word with its length, and its bytes padded with zeros.
#pragma once

#include <cstdint>

namespace weft {

struct EntryHeader {
  uint16_t size;
  uint16_t key_size;  // with the header
  uint32_t map;
};

constexpr uint32_t kMaxMapKeys = 8;
constexpr uint32_t kMaxKeyTexts = 2048;  // the bytes of one entry's together
// A longer text keeps one byte more, which shows that it is cut.
constexpr uint32_t kMaxHeldText = 1024;
// Its length, and room for the code that copies it to go past its end.
constexpr uint32_t kTextOverhead = 24;
constexpr uint32_t kTextBufferSize = kMaxHeldText + kTextOverhead;
constexpr uint32_t kMaxEntrySize =
    sizeof(EntryHeader) + kMaxMapKeys * kTextOverhead + kMaxKeyTexts + kTextBufferSize;

}  // namespace weft

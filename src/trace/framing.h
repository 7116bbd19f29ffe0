// The header of a trace file and of each of its chunks.
#pragma once

#include <xxhash.h>

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace weft::trace {

// The first byte and the line ends show a file that was copied as text.
constexpr std::array<uint8_t, 8> kMagic = {0x89, 'W', 'E', 'F', 'T', '\r', '\n', 0x1a};
// Raised only for a change that an older reader would misread. New fields and items need none.
constexpr uint32_t kFormatVersion = 2;

struct FileHeader {
  std::array<uint8_t, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
};

// One zstd frame of `stored_size` bytes follows.
struct ChunkHeader {
  uint32_t stored_size = 0;
  uint32_t content_size = 0;
  uint64_t checksum = 0;
};

constexpr size_t kMaxChunkSize = size_t{128} << 20;

inline uint64_t chunk_checksum(ByteView stored, uint32_t content_size) {
  return XXH3_64bits_withSeed(stored.data(), stored.size(), content_size);
}

}  // namespace weft::trace

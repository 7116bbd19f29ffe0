// Searches all of a module's code, 16 bytes at a time.
#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "symbols/module.h"

namespace weft::patch {

using Lanes = uint8_t __attribute__((vector_size(16)));

// Visits each offset at which `holds(the byte before, the byte)`. That gets Lanes, and zeros outside `bytes`.
template <typename Test, typename Visit>
void for_each_pair_where(const symbols::Module& module, ByteView bytes, Test holds, Visit visit) {
  constexpr size_t kBlock = 64;
  constexpr size_t kBytesAtOnce = 1 << 20;
  const auto lanes_at = [](const uint8_t* start) {
    Lanes lanes;
    std::memcpy(&lanes, start, sizeof lanes);
    return lanes;
  };
  for (size_t begin = 0; begin < bytes.size(); begin += kBlock) {
    if (begin % kBytesAtOnce == 0) module.note_read(kBytesAtOnce);
    const size_t size = std::min(kBlock, bytes.size() - begin);
    const uint8_t* block = bytes.data() + begin;
    std::array<uint8_t, 1 + kBlock> padded;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    if (begin == 0 || size < kBlock) {
      padded = {begin == 0 ? uint8_t{0} : block[-1]};
      std::copy_n(block, size, &padded[1]);
      block = &padded[1];
    }
    uint64_t found = 0;
    for (size_t part = 0; part < kBlock; part += sizeof(Lanes)) {
      const auto matches = std::bit_cast<__m128i>(holds(lanes_at(block + part - 1), lanes_at(block + part)));
      found |= static_cast<uint64_t>(_mm_movemask_epi8(matches)) << part;
    }
    for (found &= UINT64_MAX >> (kBlock - size); found != 0; found &= found - 1)
      visit(begin + static_cast<size_t>(std::countr_zero(found)));
  }
}

}  // namespace weft::patch

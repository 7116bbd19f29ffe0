#include "symbols/dwarf/piece_location.h"

#include <algorithm>

namespace weft::symbols {

uint64_t little_endian(ByteView bytes) {
  uint64_t value = 0;
  for (size_t index = 0; index < std::min<size_t>(bytes.size(), 8); index++) {
    value |= uint64_t{bytes[index]} << (index * 8);
  }
  return value;
}

Pieces pieces_of(const PieceLocation& place, uint64_t bit_size, uint64_t bit_offset) {
  switch (place.kind) {
    case Piece::Kind::memory:
      if (bit_offset % 8 == 0) return in_memory(terms::plus(place.term, bit_offset / 8), bit_size);
      if (bit_size == 0 || bit_size > 64) return unsupported(bit_size);
      return in_value(terms::load_bits(place.term, bit_offset, bit_size, false), bit_size);
    case Piece::Kind::value:
      if (bit_offset == 0) return in_value(place.term, bit_size);
      if (bit_offset >= 64 || bit_size > 64 - bit_offset) return unsupported(bit_size);
      return in_value(
          terms::binary(Term::Kind::shift_right_unsigned, place.term, terms::constant(bit_offset)), bit_size);
    case Piece::Kind::literal:
      // Only an x87 number comes without its padding.
      if (bit_offset != 0 || bit_size > (place.bytes.size() == 10 ? 16 : place.bytes.size()) * 8)
        return unsupported(bit_size);
      if (bit_size <= 64) return in_value(terms::constant(little_endian(place.bytes)), bit_size);
      {
        Bytes bytes(place.bytes.begin(), place.bytes.end());
        bytes.resize((bit_size + 7) / 8);
        return {{Piece::Kind::literal, bit_size, nullptr, std::move(bytes)}};
      }
    default:
      if (bit_offset != 0 || bit_size != 64) return {{place.kind, bit_size}};
      return {
          {.kind = place.kind, .bit_size = 64, .target = place.target, .target_offset = place.target_offset}};
  }
}

PieceLocation either(const TermRef& condition, const PieceLocation& if_true, const PieceLocation& if_false) {
  if (if_true.kind != if_false.kind || if_true.term == nullptr) return {Piece::Kind::unsupported};
  return {if_true.kind, terms::select(condition, if_true.term, if_false.term)};
}

}  // namespace weft::symbols

#pragma once

#include <memory>

#include "symbols/terms.h"

namespace weft::symbols {

// What the operations between two DW_OP_piece describe.
struct PieceLocation {
  Piece::Kind kind = Piece::Kind::optimised_out;
  TermRef term;
  ByteView bytes;
  std::shared_ptr<const Variable> target;  // of an implicit pointer
  uint64_t target_offset = 0;
};

// Of the first eight bytes at most.
uint64_t little_endian(ByteView bytes);

// The pieces for `bit_size` bits, which start `bit_offset` bits into the place.
Pieces pieces_of(const PieceLocation& place, uint64_t bit_size, uint64_t bit_offset);
PieceLocation either(const TermRef& condition, const PieceLocation& if_true, const PieceLocation& if_false);

}  // namespace weft::symbols

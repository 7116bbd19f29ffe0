#include "lang/quantiles.h"

namespace weft::lang {

NodeRef quantile_bucket_of(const NodeRef& number, trace::NumberKind kind) {
  using ir::Op;
  constexpr unsigned kFractionBits = 52;
  if (kind == trace::NumberKind::floating)
    return node::binary(Op::shift_right_unsigned, number, kFractionBits - kQuantileBits);
  const auto bucket_of = [](const NodeRef& magnitude) {
    const NodeRef top = node::highest_bit(node::binary(Op::bit_or, magnitude, kQuantileBuckets));
    const NodeRef shift = node::binary(Op::subtract, top, kQuantileBits);
    return node::binary(Op::add, node::binary(Op::shift_left, shift, kQuantileBits),
                        node::binary(Op::shift_right_unsigned, magnitude, shift));
  };
  if (kind == trace::NumberKind::unsigned_integer) return bucket_of(number);
  const NodeRef sign = node::binary(Op::shift_right_signed, number, 63);
  const NodeRef magnitude = node::binary(Op::subtract, node::binary(Op::bit_xor, number, sign), sign);
  return node::binary(Op::bit_or, bucket_of(magnitude),
                      node::binary(Op::bit_and, sign, kNegativeGroup << kQuantileBits));
}

}  // namespace weft::lang

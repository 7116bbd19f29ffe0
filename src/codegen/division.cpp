#include "codegen/division.h"

#include <algorithm>
#include <bit>

namespace weft::codegen {
namespace {

using Wide = unsigned __int128;

unsigned ceiling_log2(uint64_t value) { return static_cast<unsigned>(std::bit_width(value - 1)); }

void unsigned_quotient(Emitter& code, const Gp& dividend, uint64_t divisor) {
  const unsigned bits = ceiling_log2(divisor);
  if (std::has_single_bit(divisor)) {
    code.mov(rax, dividend);
    code.shr(rax, bits);
    return;
  }
  code.move_constant(rax, static_cast<uint64_t>((((Wide{1} << bits) - divisor) << 64) / divisor + 1));
  code.mul(rdx, rax, dividend);
  code.mov(rax, dividend);
  code.sub(rax, rdx);
  code.shr(rax, 1);
  code.add(rax, rdx);
  code.shr(rax, bits - 1);
}

void signed_quotient(Emitter& code, const Gp& dividend, uint64_t divisor) {
  const bool is_negative = static_cast<int64_t>(divisor) < 0;
  const uint64_t magnitude = is_negative ? 0 - divisor : divisor;
  const unsigned bits = std::max(ceiling_log2(magnitude), 1U);
  code.move_constant(rax, static_cast<uint64_t>((Wide{1} << (63 + bits)) / magnitude + 1));
  code.imul(rdx, rax, dividend);
  code.lea(rax, x86::ptr(rdx, dividend));
  code.sar(rax, bits - 1);
  code.mov(rdx, dividend);
  code.shr(rdx, 63);
  code.add(rax, rdx);
  if (is_negative) code.neg(rax);
}

}  // namespace

void divide_by_constant(Emitter& code, const Gp& dividend, ConstantDivision division) {
  if (division.is_signed) {
    signed_quotient(code, dividend, division.divisor);
  } else {
    unsigned_quotient(code, dividend, division.divisor);
  }
  if (!division.wants_remainder) return;
  const uint64_t negated = 0 - division.divisor;
  if (fits_int32(negated)) {
    code.imul(rax, rax, Imm(negated));
  } else {
    code.move_constant(rdx, negated);
    code.imul(rax, rdx);
  }
  code.add(rax, dividend);
}

}  // namespace weft::codegen

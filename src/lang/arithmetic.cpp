#include "lang/arithmetic.h"

#include <bit>
#include <cmath>
#include <limits>

namespace weft::ir {
namespace {

template <typename Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

template <typename Float>
Float from_bits(uint64_t bits) {
  return std::bit_cast<Float>(static_cast<BitsOf<Float>>(bits));
}

template <typename Float>
uint64_t to_bits(Float value) {
  return std::bit_cast<BitsOf<Float>>(value);
}

double as_double(uint64_t bits, uint8_t width) {
  return width == 4 ? from_bits<float>(bits) : from_bits<double>(bits);
}

template <typename Float>
uint64_t calculate_float(Op op, uint64_t a, uint64_t b) {
  if (op == Op::signed_to_float) return to_bits(static_cast<Float>(static_cast<int64_t>(a)));
  if (op == Op::unsigned_to_float) return to_bits(static_cast<Float>(a));
  if (op == Op::float_resize) return to_bits(static_cast<Float>(as_double(a, sizeof(Float) == 4 ? 8 : 4)));
  const auto left = from_bits<Float>(a);
  const auto right = from_bits<Float>(b);
  // Of two NaNs the CPU keeps the first, and a compiler is free to swap the operands below.
  constexpr uint64_t kQuiet = uint64_t{1} << (std::numeric_limits<Float>::digits - 2);
  if (std::isnan(left)) return to_bits(left) | kQuiet;
  if (op == Op::float_add) return to_bits(left + right);
  if (op == Op::float_subtract) return to_bits(left - right);
  return to_bits(op == Op::float_multiply ? left * right : left / right);
}

uint64_t truncate_to_signed(double value) {
  return static_cast<uint64_t>(value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
}

std::optional<uint64_t> divide(Op op, uint64_t a, uint64_t b) {
  if (b == 0) return std::nullopt;
  if (op == Op::divide_unsigned) return a / b;
  if (op == Op::remainder_unsigned) return a % b;
  const auto dividend = static_cast<int64_t>(a);
  const auto divisor = static_cast<int64_t>(b);
  if (divisor == -1) return op == Op::divide_signed ? -a : 0;
  return static_cast<uint64_t>(op == Op::divide_signed ? dividend / divisor : dividend % divisor);
}

}  // namespace

uint64_t extend_bits(uint64_t value, unsigned bits, bool is_signed) {
  const unsigned spare = 64 - bits;
  return is_signed ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare)
                   : value << spare >> spare;
}

bool holds(Condition condition, uint8_t width, uint64_t a, uint64_t b) {
  switch (condition) {
    case Condition::equal:
      return a == b;
    case Condition::not_equal:
      return a != b;
    case Condition::less_signed:
      return static_cast<int64_t>(a) < static_cast<int64_t>(b);
    case Condition::less_or_equal_signed:
      return static_cast<int64_t>(a) <= static_cast<int64_t>(b);
    case Condition::less_unsigned:
      return a < b;
    case Condition::less_or_equal_unsigned:
      return a <= b;
    case Condition::float_equal:
      return as_double(a, width) == as_double(b, width);
    case Condition::float_not_equal:
      return as_double(a, width) != as_double(b, width);
    case Condition::float_less:
      return as_double(a, width) < as_double(b, width);
    case Condition::float_less_or_equal:
      return as_double(a, width) <= as_double(b, width);
  }
  return false;
}

std::optional<Condition> opposite_when_swapped(Condition condition) {
  switch (condition) {
    case Condition::less_signed:
      return Condition::less_or_equal_signed;
    case Condition::less_or_equal_signed:
      return Condition::less_signed;
    case Condition::less_unsigned:
      return Condition::less_or_equal_unsigned;
    case Condition::less_or_equal_unsigned:
      return Condition::less_unsigned;
    default:
      return std::nullopt;
  }
}

std::optional<uint64_t> calculate(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Op op = instruction.op;
  const uint8_t width = instruction.width;
  switch (op) {
    case Op::move:
      return a;
    case Op::highest_bit:
      return std::bit_width(a | 1) - 1;
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::bit_and:
      return a & b;
    case Op::bit_or:
      return a | b;
    case Op::bit_xor:
      return a ^ b;
    case Op::shift_left:
      return a << (b % 64);
    case Op::shift_right_signed:
      return static_cast<uint64_t>(static_cast<int64_t>(a) >> (b % 64));
    case Op::shift_right_unsigned:
      return a >> (b % 64);
    case Op::divide_signed:
    case Op::divide_unsigned:
    case Op::remainder_signed:
    case Op::remainder_unsigned:
      return divide(op, a, b);
    case Op::sign_extend:
    case Op::zero_extend:
      return extend_bits(a, 8U * width, op == Op::sign_extend);
    case Op::compare:
      return holds(instruction.condition, width, a, b) ? 1 : 0;
    case Op::float_to_signed:
      return truncate_to_signed(as_double(a, width));
    default:
      return width == 4 ? calculate_float<float>(op, a, b) : calculate_float<double>(op, a, b);
  }
}

}  // namespace weft::ir

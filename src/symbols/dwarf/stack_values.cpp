#include "symbols/dwarf/stack_values.h"

namespace weft::symbols {
namespace {

using Kind = Term::Kind;
using terms::binary;
using terms::constant;

bool is_floating(StackType type) { return type.kind == StackType::Kind::floating; }
bool is_unsigned(StackType type) { return type.kind == StackType::Kind::unsigned_integer; }
bool is_signed(StackType type) { return type.kind == StackType::Kind::signed_integer; }
uint64_t sign_bit(uint64_t size) { return uint64_t{1} << (size * 8 - 1); }

// A number whose signed order is the value's order. NaNs come out beyond the infinities.
TermRef ordinal(const StackValue& value) {
  if (is_unsigned(value.type)) return binary(Kind::bit_xor, value.term, constant(sign_bit(8)));
  if (!is_floating(value.type)) return value.term;
  const uint64_t sign = sign_bit(value.type.size);
  const TermRef magnitude = binary(Kind::bit_and, value.term, constant(sign - 1));
  return terms::select(binary(Kind::bit_and, value.term, constant(sign)),
                       binary(Kind::subtract, constant(0), magnitude), magnitude);
}

TermRef is_number(const StackValue& value) {
  const uint64_t infinity = value.type.size == 4 ? 0x7f800000 : 0x7ff0000000000000;
  const TermRef magnitude = binary(Kind::bit_and, value.term, constant(sign_bit(value.type.size) - 1));
  return binary(Kind::less_or_equal, magnitude, constant(infinity));
}

TermRef compare(uint8_t operation, const StackValue& left, const StackValue& right) {
  if (operation == DW_OP_gt) return compare(DW_OP_lt, right, left);
  if (operation == DW_OP_ge) return compare(DW_OP_le, right, left);
  if (operation == DW_OP_ne) return binary(Kind::bit_xor, compare(DW_OP_eq, left, right), constant(1));
  const Kind kind = operation == DW_OP_eq   ? Kind::equal
                    : operation == DW_OP_lt ? Kind::less
                                            : Kind::less_or_equal;
  TermRef result = binary(kind, ordinal(left), ordinal(right));
  if (!is_floating(left.type)) return result;
  return binary(Kind::bit_and, result, binary(Kind::bit_and, is_number(left), is_number(right)));
}

std::optional<Kind> floating_operation(uint8_t operation) {
  if (operation == DW_OP_plus) return Kind::float_add;
  if (operation == DW_OP_minus) return Kind::float_subtract;
  if (operation == DW_OP_mul) return Kind::float_multiply;
  if (operation == DW_OP_div) return Kind::float_divide;
  return std::nullopt;
}

std::optional<Kind> integer_operation(uint8_t operation, StackType type) {
  switch (operation) {
    case DW_OP_plus:
      return Kind::add;
    case DW_OP_minus:
      return Kind::subtract;
    case DW_OP_mul:
      return Kind::multiply;
    case DW_OP_div:
      return is_unsigned(type) ? Kind::divide_unsigned : Kind::divide_signed;
    case DW_OP_mod:
      return is_signed(type) ? Kind::remainder_signed : Kind::remainder_unsigned;
    case DW_OP_and:
      return Kind::bit_and;
    case DW_OP_or:
      return Kind::bit_or;
    case DW_OP_xor:
      return Kind::bit_xor;
    case DW_OP_shl:
      return Kind::shift_left;
    case DW_OP_shr:
      return Kind::shift_right_unsigned;
    case DW_OP_shra:
      return Kind::shift_right_signed;
    default:
      return std::nullopt;
  }
}

bool is_comparison(uint8_t operation) { return operation >= DW_OP_eq && operation <= DW_OP_ne; }

TermRef integer_to_float(const StackValue& value, uint64_t size) {
  TermRef direct = terms::unary(Kind::signed_to_float, value.term, size);
  if (!is_unsigned(value.type) || value.type.size < 8) return direct;
  // Halved with its last bit kept, it rounds the same way.
  const TermRef half = binary(Kind::bit_or, binary(Kind::shift_right_unsigned, value.term, constant(1)),
                              binary(Kind::bit_and, value.term, constant(1)));
  const TermRef float_half = terms::unary(Kind::signed_to_float, half, size);
  return terms::select(binary(Kind::less, value.term, constant(0)),
                       binary(Kind::float_add, float_half, float_half, size), direct);
}

}  // namespace

std::optional<StackType> StackType::of(const Die& base_type) {
  const uint64_t size = base_type.number(DW_AT_byte_size).value_or(0);
  const uint64_t encoding = base_type.number(DW_AT_encoding).value_or(0);
  if (size == 0 || size > 8 || (encoding == DW_ATE_float && size != 4 && size != 8)) return std::nullopt;
  if (encoding == DW_ATE_float) return StackType{Kind::floating, size};
  const bool has_sign = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  return StackType{has_sign ? Kind::signed_integer : Kind::unsigned_integer, size};
}

StackValue::StackValue(TermRef bits, StackType of_type)
    : term(terms::extend(std::move(bits), of_type.size, is_signed(of_type))), type(of_type) {}

bool is_unary_operation(uint8_t operation) {
  return operation == DW_OP_abs || operation == DW_OP_neg || operation == DW_OP_not;
}

bool is_binary_operation(uint8_t operation) {
  return is_comparison(operation) || integer_operation(operation, {}).has_value();
}

StackValue apply_unary(uint8_t operation, const StackValue& operand) {
  if (operation == DW_OP_not)
    return {binary(Kind::bit_xor, operand.term, constant(UINT64_MAX)), operand.type};
  if (is_floating(operand.type)) {
    const uint64_t sign = sign_bit(operand.type.size);
    return {operation == DW_OP_neg ? binary(Kind::bit_xor, operand.term, constant(sign))
                                   : binary(Kind::bit_and, operand.term, constant(sign - 1)),
            operand.type};
  }
  const TermRef negated = binary(Kind::subtract, constant(0), operand.term);
  if (operation == DW_OP_neg) return {negated, operand.type};
  if (is_unsigned(operand.type)) return operand;
  return {terms::select(binary(Kind::less, operand.term, constant(0)), negated, operand.term), operand.type};
}

std::optional<StackValue> apply_binary(uint8_t operation, const StackValue& left, const StackValue& right) {
  if (is_comparison(operation)) return compare(operation, left, right);
  const auto kind =
      is_floating(left.type) ? floating_operation(operation) : integer_operation(operation, left.type);
  if (!kind) return std::nullopt;
  const bool shifts_right = operation == DW_OP_shr || operation == DW_OP_shra;
  const TermRef first =
      shifts_right ? terms::extend(left.term, left.type.size, operation == DW_OP_shra) : left.term;
  return StackValue(binary(*kind, first, right.term, is_floating(left.type) ? left.type.size : 8), left.type);
}

StackValue unless_width_matters(uint8_t operation, const StackValue& operand, bool is_narrow) {
  const bool has_sign = operation == DW_OP_abs || operation == DW_OP_div || operation == DW_OP_shra;
  if (operand.type.kind != StackType::Kind::generic || terms::constant_value(operand.term)) return operand;
  if (!has_sign && (operation != DW_OP_shr || !is_narrow)) return operand;
  // A wide variable mostly comes from wide operands, so there only what looks like a negative int is in
  // doubt.
  const TermRef is_safe =
      is_narrow ? binary(Kind::equal, operand.term, terms::extend(operand.term, 4, has_sign))
                : binary(Kind::not_equal, binary(Kind::shift_right_unsigned, operand.term, constant(31)),
                         constant(1));
  return terms::select(is_safe, operand.term, nullptr);
}

StackValue convert(const StackValue& value, StackType to) {
  if (!is_floating(value.type)) return {is_floating(to) ? integer_to_float(value, to.size) : value.term, to};
  if (!is_floating(to)) return {terms::unary(Kind::float_to_signed, value.term, value.type.size), to};
  return {to.size == value.type.size ? value.term : terms::unary(Kind::float_resize, value.term, to.size),
          to};
}

}  // namespace weft::symbols

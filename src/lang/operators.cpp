#include "lang/operators.h"

#include <bit>

#include "lang/access.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Op;
using trace::TypeKind;

Error bad_operands(std::string_view symbol, const Scalar& left, const Scalar& right) {
  return error("probe.bad_operands",
               {{"operator", symbol}, {"left", left.type->name}, {"right", right.type->name}});
}

bool is_comparison(std::string_view symbol) {
  return symbol == "==" || symbol == "!=" || symbol == "<" || symbol == "<=" || symbol == ">" ||
         symbol == ">=";
}

// `>` and `>=` give the conditions for their operands swapped.
Condition condition_for(std::string_view symbol, const trace::Type& type) {
  const bool is_floating = type.kind == TypeKind::floating;
  if (symbol == "==") return is_floating ? Condition::float_equal : Condition::equal;
  if (symbol == "!=") return is_floating ? Condition::float_not_equal : Condition::not_equal;
  const bool or_equal = symbol.ends_with('=');
  if (is_floating) return or_equal ? Condition::float_less_or_equal : Condition::float_less;
  if (type.is_signed) return or_equal ? Condition::less_or_equal_signed : Condition::less_signed;
  return or_equal ? Condition::less_or_equal_unsigned : Condition::less_unsigned;
}

Result<Scalar> compare(std::string_view symbol, const Scalar& left, const Scalar& right) {
  const bool has_pointer = left.is_pointer() || right.is_pointer();
  if (has_pointer && (left.is_floating() || right.is_floating())) return bad_operands(symbol, left, right);
  const trace::TypeRef type = has_pointer ? unsigned_long_type() : common_type(left, right);
  Scalar first = convert(left, type);
  Scalar second = convert(right, type);
  if (symbol.starts_with('>')) std::swap(first, second);
  const unsigned width = first.is_floating() ? first.width() : 8;
  return Scalar{int_type(), node::compare(condition_for(symbol, *type), first.node, second.node, width)};
}

Result<uint64_t> stride_of(const Scalar& pointer) {
  const trace::TypeRef pointee = pointee_of(*pointer.type);
  if (pointee->is_incomplete) return error("probe.incomplete_type", {{"type", pointee->name}});
  return std::max<uint64_t>(pointee->size, 1);
}

Result<Scalar> pointer_arithmetic(std::string_view symbol, const Scalar& left, const Scalar& right) {
  if (symbol == "+" && left.is_integer()) return pointer_arithmetic(symbol, right, left);
  if ((symbol != "+" && symbol != "-") || !left.is_pointer()) return bad_operands(symbol, left, right);
  const uint64_t stride = WEFT_TRY(stride_of(left));
  if (right.is_integer()) {
    const NodeRef distance = node::binary(Op::multiply, right.node, stride);
    return Scalar{left.type, node::binary(symbol == "+" ? Op::add : Op::subtract, left.node, distance)};
  }
  if (symbol != "-" || !right.is_pointer() || WEFT_TRY(stride_of(right)) != stride)
    return bad_operands(symbol, left, right);
  return Scalar{long_type(),
                node::binary(Op::divide_signed, node::binary(Op::subtract, left.node, right.node), stride)};
}

// The count is taken modulo the width, as the CPU does.
Scalar shift(std::string_view symbol, const Scalar& left, const Scalar& right) {
  const Scalar shifted = promote(left);
  const bool is_signed = shifted.type->is_signed;
  const bool is_masked_anyway = shifted.width() == 8 && !right.node->is_constant();
  const NodeRef count = is_masked_anyway ? node::low_bytes(right.node, 1)
                                         : node::binary(Op::bit_and, right.node, 8 * shifted.width() - 1);
  if (symbol == "<<")
    return {shifted.type, node::wrapping(Op::shift_left, shifted.node, count, shifted.width(), is_signed)};
  return {shifted.type,
          node::binary(is_signed ? Op::shift_right_signed : Op::shift_right_unsigned, shifted.node, count)};
}

NodeRef float_arithmetic(char symbol, unsigned width, const NodeRef& a, const NodeRef& b) {
  switch (symbol) {
    case '+':
      return node::floating(Op::float_add, width, a, b);
    case '-':
      return node::floating(Op::float_subtract, width, a, b);
    case '*':
      return node::floating(Op::float_multiply, width, a, b);
    default:
      return node::floating(Op::float_divide, width, a, b);
  }
}

NodeRef integer_arithmetic(char symbol, const trace::Type& type, const NodeRef& a, const NodeRef& b) {
  const auto width = static_cast<unsigned>(type.size);
  const bool is_signed = type.is_signed;
  const auto extended = [&](Op op) { return node::extend(node::binary(op, a, b), width, is_signed); };
  switch (symbol) {
    case '+':
      return node::wrapping(Op::add, a, b, width, is_signed);
    case '-':
      return node::wrapping(Op::subtract, a, b, width, is_signed);
    case '*':
      return node::wrapping(Op::multiply, a, b, width, is_signed);
    case '/':
      return extended(is_signed ? Op::divide_signed : Op::divide_unsigned);
    case '%':
      return extended(is_signed ? Op::remainder_signed : Op::remainder_unsigned);
    case '&':
      return extended(Op::bit_and);
    case '|':
      return extended(Op::bit_or);
    default:
      return extended(Op::bit_xor);
  }
}

}  // namespace

Result<Scalar> apply_unary(std::string_view symbol, const Scalar& operand) {
  if (symbol == "!") return Scalar{int_type(), node::is_zero(truth_of(operand))};
  if (operand.is_pointer() || (symbol == "~" && operand.is_floating()))
    return error("probe.bad_operand", {{"operator", symbol}, {"type", operand.type->name}});
  const Scalar number = promote(operand);
  if (symbol == "+") return number;
  if (number.is_floating())
    return Scalar{number.type,
                  node::binary(Op::bit_xor, number.node, uint64_t{1} << (8 * number.width() - 1))};
  if (symbol == "-") return apply_binary("-", {number.type, node::constant(0)}, number);
  return apply_binary("^", number, {int_type(), node::constant(UINT64_MAX)});
}

Result<Scalar> apply_binary(std::string_view symbol, const Scalar& left, const Scalar& right) {
  if (symbol == "&&")
    return Scalar{int_type(), node::select(truth_of(left), truth_of(right), node::constant(0))};
  if (symbol == "||")
    return Scalar{int_type(), node::select(truth_of(left), node::constant(1), truth_of(right))};
  if (is_comparison(symbol)) return compare(symbol, left, right);
  if (left.is_pointer() || right.is_pointer()) return pointer_arithmetic(symbol, left, right);
  const bool has_float = left.is_floating() || right.is_floating();
  if (has_float && symbol.find_first_of("+-*/") != 0) return bad_operands(symbol, left, right);
  if (symbol == "<<" || symbol == ">>") return shift(symbol, left, right);
  const trace::TypeRef type = common_type(left, right);
  const Scalar first = convert(left, type);
  const Scalar second = convert(right, type);
  if (has_float) return Scalar{type, float_arithmetic(symbol[0], first.width(), first.node, second.node)};
  return Scalar{type, integer_arithmetic(symbol[0], *type, first.node, second.node)};
}

Result<Scalar> apply_conditional(const Scalar& condition, const Scalar& if_true, const Scalar& if_false) {
  trace::TypeRef type;
  if (!if_true.is_pointer() && !if_false.is_pointer()) {
    type = common_type(if_true, if_false);
  } else if (if_true.is_floating() || if_false.is_floating()) {
    return bad_operands("?:", if_true, if_false);
  } else {
    const bool first_is_vague =
        !if_true.is_pointer() || (if_true.node->is_constant(0) && if_false.is_pointer());
    type = first_is_vague ? if_false.type : if_true.type;
  }
  return Scalar{type,
                node::select(truth_of(condition), convert(if_true, type).node, convert(if_false, type).node)};
}

Result<Scalar> apply_cast(const Scalar& operand, const trace::TypeRef& to) {
  const Scalar target{to, nullptr};
  if (!is_computable(*to) || to->kind == TypeKind::reference ||
      (operand.is_floating() && target.is_pointer()) || (operand.is_pointer() && target.is_floating()))
    return error("probe.bad_cast", {{"from", operand.type->name}, {"to", to->name}});
  if (operand.is_pointer() && target.is_pointer())
    return Scalar{to, move_between_classes(operand.node, pointee_of(*operand.type), pointee_of(*to))};
  return convert(operand, to);
}

}  // namespace weft::lang

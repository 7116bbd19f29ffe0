#include "lang/node.h"

#include <algorithm>
#include <bit>

#include "lang/arithmetic.h"
#include "lang/ir_properties.h"

namespace weft::lang::node {
namespace {

using ir::Condition;
using ir::Op;
using NodeKind = Node::Kind;

struct Bits {
  unsigned as_unsigned = 64;
  unsigned as_signed = 64;
};

Bits bits_of_width(unsigned width, bool is_signed) {
  return is_signed ? Bits{64, 8 * width} : Bits{8 * width, 64};
}

Bits bits_of_shift(Op op, const Node& a, const Node& b) {
  const unsigned count = b.is_constant() ? static_cast<unsigned>(b.value % 64) : 0;
  if (op == Op::shift_left)
    return b.is_constant() ? Bits{a.unsigned_bits + count, a.signed_bits + count} : Bits{};
  if (op == Op::shift_right_unsigned) return {a.unsigned_bits - std::min(count, a.unsigned_bits), 64};
  return {64, a.signed_bits - std::min(count, a.signed_bits - 1)};
}

Bits bits_of_binary(Op op, const Node& a, const Node& b) {
  const Bits wider{std::max(a.unsigned_bits, b.unsigned_bits), std::max(a.signed_bits, b.signed_bits)};
  switch (op) {
    case Op::add:
      return {wider.as_unsigned + 1, wider.as_signed + 1};
    case Op::subtract:
      return {64, wider.as_signed + 1};
    case Op::multiply:
      return {a.unsigned_bits + b.unsigned_bits, a.signed_bits + b.signed_bits};
    case Op::bit_and:
      return {std::min(a.unsigned_bits, b.unsigned_bits), wider.as_signed};
    case Op::bit_or:
    case Op::bit_xor:
      return wider;
    // Only a division by -1 makes a number longer.
    case Op::divide_signed:
      return {64, a.signed_bits + (b.is_constant() && b.value != UINT64_MAX ? 0 : 1)};
    case Op::divide_unsigned:
      return {a.unsigned_bits, 64};
    case Op::remainder_signed:
      return {64, std::min(a.signed_bits, b.signed_bits)};
    case Op::remainder_unsigned:
      return {std::min(a.unsigned_bits, b.unsigned_bits), 64};
    default:
      return bits_of_shift(op, a, b);
  }
}

NodeRef finish(Node node, Bits bits) {
  constexpr size_t kSaturated = size_t{1} << 40;
  node.unsigned_bits = std::min(bits.as_unsigned, 64U);
  node.signed_bits = std::min({bits.as_signed, node.unsigned_bits + 1, 64U});
  for (const Node* operand : {node.a.get(), node.b.get(), node.c.get()}) {
    if (operand == nullptr) continue;
    node.can_fail |= operand->can_fail;
    node.uses_registers |= operand->uses_registers;
    node.cost = std::min(node.cost + operand->cost, kSaturated);
  }
  return std::make_shared<const Node>(std::move(node));
}

NodeRef operation(const ir::Instruction& instruction, NodeRef a, NodeRef b, Bits bits) {
  if (a && a->is_missing()) return a;
  if (b && b->is_missing()) return b;
  if (instruction.op <= Op::float_resize && a->is_constant() && (!b || b->is_constant())) {
    const std::optional<uint64_t> folded = ir::calculate(instruction, a->value, b ? b->value : 0);
    return folded ? constant(*folded) : missing(trace::ValueStatus::division_by_zero);
  }
  const bool can_fail = ir::is_division(instruction.op) ? !b->is_constant() : ir::may_jump(instruction);
  return finish({.kind = NodeKind::operation,
                 .instruction = instruction,
                 .a = std::move(a),
                 .b = std::move(b),
                 .can_fail = can_fail,
                 .uses_registers = instruction.op == Op::read_vector || instruction.op == Op::read_x87},
                bits);
}

bool fits(const NodeRef& a, unsigned width, bool is_signed) {
  return (is_signed ? a->signed_bits : a->unsigned_bits) <= 8 * width;
}

bool is_offset(const NodeRef& a) { return a->is(Op::add) && a->b->is_constant(); }

bool is_commutative(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
}

Op unsigned_if_never_negative(Op op, const Node& a, const Node& b) {
  if (a.unsigned_bits == 64) return op;
  if (op == Op::shift_right_signed) return Op::shift_right_unsigned;
  if (b.unsigned_bits == 64) return op;
  return op == Op::divide_signed      ? Op::divide_unsigned
         : op == Op::remainder_signed ? Op::remainder_unsigned
                                      : op;
}

// Null if there is nothing cheaper. `a` is never dropped, since it may fail.
NodeRef simplify_with_constant(Op op, const NodeRef& a, uint64_t b) {
  if (ir::is_division(op) && b == 0) return missing(trace::ValueStatus::division_by_zero);
  if (b == 0 && op != Op::multiply && op != Op::bit_and) return a;
  if (b == 1 && op == Op::divide_signed) return a;
  if (op == Op::subtract) return binary(Op::add, a, -b);
  if (op == Op::add && is_offset(a)) return binary(Op::add, a->a, a->b->value + b);
  if (op == Op::bit_and) {
    if (static_cast<unsigned>(std::countr_one(b)) >= a->unsigned_bits) return a;
    const NodeRef low = low_bytes(a, static_cast<unsigned>(std::bit_width(b) + 7) / 8);
    return low == a ? nullptr : binary(op, low, b);
  }
  if (!std::has_single_bit(b)) return nullptr;
  const auto shift = static_cast<uint64_t>(std::countr_zero(b));
  if (op == Op::multiply) return binary(Op::shift_left, a, shift);
  if (op == Op::divide_unsigned) return binary(Op::shift_right_unsigned, a, shift);
  return op == Op::remainder_unsigned ? binary(Op::bit_and, a, b - 1) : nullptr;
}

}  // namespace

NodeRef constant(uint64_t value) {
  const uint64_t magnitude = static_cast<int64_t>(value) < 0 ? ~value : value;
  return finish({.value = value}, {static_cast<unsigned>(std::bit_width(value)),
                                   static_cast<unsigned>(std::bit_width(magnitude)) + 1});
}

NodeRef reg(Register name) {
  return finish({.kind = NodeKind::reg, .value = static_cast<uint64_t>(name), .uses_registers = true}, {});
}

NodeRef missing(trace::ValueStatus status) {
  return finish({.kind = NodeKind::missing, .status = status, .can_fail = true}, {0, 1});
}

NodeRef saved(NodeRef return_slot, NodeRef at_entry) {
  if (at_entry->is_constant() || at_entry->is_missing()) return at_entry;
  if (return_slot->is_missing()) return return_slot;
  const Bits bits{at_entry->unsigned_bits, at_entry->signed_bits};
  return finish(
      {.kind = NodeKind::saved, .a = std::move(return_slot), .b = std::move(at_entry), .can_fail = true},
      bits);
}

NodeRef read(const ir::Instruction& instruction, NodeRef a) {
  return operation(instruction, std::move(a), nullptr, {});
}

NodeRef builtin(ir::Builtin which) {
  return read({.op = Op::read_builtin, .index = static_cast<uint32_t>(which)});
}

NodeRef load(const NodeRef& address, unsigned width, bool is_signed) {
  ir::Instruction instruction{
      .op = Op::load, .width = static_cast<uint8_t>(width), .is_signed = is_signed && width < 8};
  const bool folds = is_offset(address) && address->b->signed_bits <= 31;
  if (folds) instruction.offset = static_cast<int32_t>(address->b->value);
  return operation(instruction, folds ? address->a : address, nullptr, bits_of_width(width, is_signed));
}

NodeRef string_equals(NodeRef address, NodeRef length, std::string literal) {
  if (address->is_missing()) return address;
  return finish({.kind = NodeKind::operation,
                 .instruction = {.op = Op::string_equals},
                 .literal = std::move(literal),
                 .a = std::move(address),
                 .b = std::move(length),
                 .can_fail = true},
                {1, 2});
}

NodeRef binary(Op op, NodeRef a, NodeRef b) {
  if (is_commutative(op) && a->is_constant()) std::swap(a, b);
  op = unsigned_if_never_negative(op, *a, *b);
  if (b->is_constant() && !a->is_constant() && !a->is_missing()) {
    if (NodeRef simpler = simplify_with_constant(op, a, b->value)) return simpler;
  } else if (op == Op::add && is_offset(a)) {
    // The constant goes outside, where a load can take it as its offset.
    return binary(op, binary(op, a->a, b), a->b);
  }
  const Bits bits = bits_of_binary(op, *a, *b);
  return operation({.op = op}, std::move(a), std::move(b), bits);
}

NodeRef binary(Op op, NodeRef a, uint64_t b) { return binary(op, std::move(a), constant(b)); }

NodeRef wrapping(Op op, const NodeRef& a, const NodeRef& b, unsigned width, bool is_signed) {
  NodeRef exact = binary(op, a, b);
  if (fits(exact, width, is_signed)) return exact;
  return extend(binary(op, low_bytes(a, width), low_bytes(b, width)), width, is_signed);
}

NodeRef floating(Op op, unsigned width, NodeRef a, NodeRef b) {
  const Bits bits = op == Op::float_to_signed ? Bits{} : bits_of_width(width, false);
  return operation({.op = op, .width = static_cast<uint8_t>(width)}, std::move(a), std::move(b), bits);
}

NodeRef extend(const NodeRef& a, unsigned width, bool is_signed) {
  if (fits(a, width, is_signed)) return a;
  NodeRef low = low_bytes(a, width);
  if (fits(low, width, is_signed)) return low;
  const Bits bits = bits_of_width(width, is_signed);
  if (low->is(Op::load) && low->instruction.width == width) {
    ir::Instruction reload = low->instruction;
    reload.is_signed = is_signed;
    return operation(reload, low->a, nullptr, bits);
  }
  const Op op = is_signed ? Op::sign_extend : Op::zero_extend;
  return operation({.op = op, .width = static_cast<uint8_t>(width)}, std::move(low), nullptr, bits);
}

NodeRef low_bytes(const NodeRef& a, unsigned width) {
  const bool is_extension = a->is(Op::sign_extend) || a->is(Op::zero_extend);
  return is_extension && a->instruction.width >= width ? low_bytes(a->a, width) : a;
}

NodeRef compare(Condition condition, NodeRef a, NodeRef b, unsigned width) {
  if ((condition == Condition::equal || condition == Condition::not_equal) && a->is_constant())
    std::swap(a, b);
  if (condition == Condition::not_equal && b->is_constant(0) && a->unsigned_bits <= 1) return a;
  const ir::Instruction instruction{
      .op = Op::compare, .condition = condition, .width = static_cast<uint8_t>(width)};
  return operation(instruction, std::move(a), std::move(b), {1, 2});
}

NodeRef is_nonzero(NodeRef a) { return compare(Condition::not_equal, std::move(a), constant(0)); }
NodeRef is_zero(NodeRef a) { return compare(Condition::equal, std::move(a), constant(0)); }

NodeRef select(NodeRef condition, NodeRef if_true, NodeRef if_false) {
  if (condition->is_missing()) return condition;
  if (condition->is_constant()) return condition->value != 0 ? if_true : if_false;
  if (if_true->is_constant(1) && if_false->is_constant(0)) return is_nonzero(std::move(condition));
  const Bits bits{std::max(if_true->unsigned_bits, if_false->unsigned_bits),
                  std::max(if_true->signed_bits, if_false->signed_bits)};
  return finish({.kind = NodeKind::select,
                 .a = std::move(condition),
                 .b = std::move(if_true),
                 .c = std::move(if_false)},
                bits);
}

NodeRef only_if(NodeRef condition, NodeRef if_true, trace::ValueStatus status) {
  return select(std::move(condition), std::move(if_true), missing(status));
}

NodeRef both(NodeRef first, NodeRef second) {
  return select(std::move(first), std::move(second), constant(0));
}
NodeRef either(NodeRef first, NodeRef second) {
  return select(std::move(first), constant(1), std::move(second));
}

NodeRef cursor() { return finish({.kind = NodeKind::cursor}, {}); }

NodeRef search(NodeRef first, const Step& is_done, const Step& next, uint32_t most_rounds,
               NodeRef invariant) {
  if (first->is_missing()) return first;
  const NodeRef place = cursor();
  Node node = *finish({.kind = NodeKind::search,
                       .value = most_rounds,
                       .a = std::move(first),
                       .b = is_done(place),
                       .c = next(place),
                       .cursor = place,
                       .invariant = std::move(invariant),
                       .can_fail = true},
                      {});
  // Its rounds are emitted once, however often its result is used.
  node.cost = node.a->cost + 1;
  return std::make_shared<const Node>(std::move(node));
}

NodeRef written(std::function<ir::Operand(IrBuilder&)> write, std::span<const NodeRef> operands) {
  constexpr size_t kOwnCost = 64;
  Node node{.kind = NodeKind::written, .write = std::move(write), .can_fail = true, .cost = kOwnCost};
  for (const NodeRef& operand : operands) {
    if (!operand) continue;
    if (operand->is_missing()) return operand;
    node.uses_registers |= operand->uses_registers;
    node.cost += operand->cost;
  }
  return finish(std::move(node), {});
}

NodeRef highest_bit(NodeRef a) { return operation({.op = Op::highest_bit}, std::move(a), nullptr, {6, 64}); }

bool same(const NodeRef& left, const NodeRef& right) {
  if (left == right) return true;
  if (!left || !right || left->kind >= NodeKind::cursor) return false;
  const auto traits = [](const Node& node) {
    const ir::Instruction& instruction = node.instruction;
    return std::tie(node.kind, node.value, node.status, node.literal, instruction.op, instruction.condition,
                    instruction.width, instruction.is_signed, instruction.offset, instruction.index);
  };
  return traits(*left) == traits(*right) && same(left->a, right->a) && same(left->b, right->b) &&
         same(left->c, right->c);
}

}  // namespace weft::lang::node

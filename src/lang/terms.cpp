#include "lang/terms.h"

#include <bit>
#include <map>

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Op;
using symbols::Piece;
using symbols::Term;
using TermKind = Term::Kind;

constexpr size_t kMaxTermDepth = 128;
constexpr size_t kMaxTermCost = 1024;
constexpr size_t kMaxLiteralSize = 16384;

constexpr std::pair<TermKind, Op> kIntegerOps[] = {
    {TermKind::add, Op::add},
    {TermKind::subtract, Op::subtract},
    {TermKind::multiply, Op::multiply},
    {TermKind::divide_signed, Op::divide_signed},
    {TermKind::divide_unsigned, Op::divide_unsigned},
    {TermKind::remainder_signed, Op::remainder_signed},
    {TermKind::remainder_unsigned, Op::remainder_unsigned},
    {TermKind::bit_and, Op::bit_and},
    {TermKind::bit_or, Op::bit_or},
    {TermKind::bit_xor, Op::bit_xor},
    {TermKind::shift_left, Op::shift_left},
    {TermKind::shift_right_signed, Op::shift_right_signed},
    {TermKind::shift_right_unsigned, Op::shift_right_unsigned}};
constexpr std::pair<TermKind, Condition> kComparisons[] = {
    {TermKind::equal, Condition::equal},
    {TermKind::not_equal, Condition::not_equal},
    {TermKind::less, Condition::less_signed},
    {TermKind::less_or_equal, Condition::less_or_equal_signed}};
constexpr std::pair<TermKind, Op> kFloatOps[] = {{TermKind::float_add, Op::float_add},
                                                 {TermKind::float_subtract, Op::float_subtract},
                                                 {TermKind::float_multiply, Op::float_multiply},
                                                 {TermKind::float_divide, Op::float_divide}};

NodeRef unsupported() { return node::missing(trace::ValueStatus::unsupported); }

bool has_float_width(const Term& term) { return term.width == 4 || term.width == 8; }

NodeRef float_bits(const NodeRef& bits, unsigned width) { return node::extend(bits, width, false); }

NodeRef leaf(const Term& term) {
  if (term.kind == TermKind::constant) return node::constant(term.value);
  if (term.kind == TermKind::thread_pointer) return node::read({.op = Op::read_thread_pointer});
  if (term.kind == TermKind::zeros) return node::builtin(ir::Builtin::zeros);
  if (term.value >= kRegisterNames.size()) return unsupported();
  if (term.kind == TermKind::x87_low || term.kind == TermKind::x87_high) {
    return node::read({.op = Op::read_x87,
                       .offset = term.kind == TermKind::x87_high ? 8 : 0,
                       .index = static_cast<uint32_t>(term.value)});
  }
  if (term.kind == TermKind::reg) return node::reg(static_cast<Register>(term.value));
  if (term.kind != TermKind::vector_low && term.kind != TermKind::vector_high) return unsupported();
  return node::read({.op = Op::read_vector,
                     .offset = term.kind == TermKind::vector_high ? 8 : 0,
                     .index = static_cast<uint32_t>(term.value)});
}

NodeRef unary(const Term& term, const NodeRef& a) {
  const unsigned width = term.width;
  if (width == 0 || width > 8) return unsupported();
  const bool is_signed = term.kind == TermKind::sign_extend;
  if (term.kind == TermKind::load) return read_bits(value_in_memory(nullptr, a), 0, 8 * width);
  if (is_signed || term.kind == TermKind::zero_extend)
    return read_bits(computed_value(nullptr, a), 0, 8 * width, is_signed);
  if (!has_float_width(term)) return unsupported();
  if (term.kind == TermKind::signed_to_float) return node::floating(Op::signed_to_float, width, a);
  if (term.kind == TermKind::float_to_signed)
    return node::floating(Op::float_to_signed, width, float_bits(a, width));
  if (term.kind != TermKind::float_resize) return unsupported();
  return node::floating(Op::float_resize, width, float_bits(a, width == 4 ? 8 : 4));
}

NodeRef binary(const Term& term, const NodeRef& a, const NodeRef& b) {
  for (const auto& [kind, op] : kIntegerOps)
    if (term.kind == kind) return node::binary(op, a, b);
  for (const auto& [kind, condition] : kComparisons)
    if (term.kind == kind) return node::compare(condition, a, b);
  for (const auto& [kind, op] : kFloatOps)
    if (term.kind == kind && has_float_width(term))
      return node::floating(op, term.width, float_bits(a, term.width), float_bits(b, term.width));
  return unsupported();
}

class TermReader {
 public:
  explicit TermReader(const Recall& recall) : recall_(recall) {}

  NodeRef read(const symbols::TermRef& term, bool at_entry, size_t depth) {
    if (!term || depth > kMaxTermDepth) return unsupported();
    if (term->operands.empty()) return leaf(*term);
    NodeRef& known = known_[{term.get(), at_entry}];
    if (!known) known = read_operation(*term, at_entry, depth);
    return known->cost > kMaxTermCost ? unsupported() : known;
  }

 private:
  NodeRef read_operation(const Term& term, bool at_entry, size_t depth) {
    std::vector<NodeRef> operands;
    operands.reserve(term.operands.size());
    for (const symbols::TermRef& operand : term.operands)
      operands.push_back(read(operand, at_entry || term.kind == TermKind::at_entry, depth + 1));
    if (term.kind == TermKind::at_entry) return at_entry ? operands[0] : recall_(operands[0]);
    if (operands.size() == 1) return unary(term, operands[0]);
    if (operands.size() == 2) return binary(term, operands[0], operands[1]);
    return term.kind == TermKind::select ? node::select(operands[0], operands[1], operands[2])
                                         : unsupported();
  }

  const Recall& recall_;
  std::map<std::pair<const Term*, bool>, NodeRef> known_;
};

void append_parts(std::vector<Part>& parts, const Piece& piece, const Recall& recall) {
  uint64_t remaining = piece.bit_size;
  if (piece.kind == Piece::Kind::literal) {
    for (Part& part : constant_parts(as_text(piece.bytes).substr(0, kMaxLiteralSize))) {
      part.bit_size = std::min(part.bit_size, remaining);
      remaining -= part.bit_size;
      parts.push_back(std::move(part));
    }
  } else if (piece.kind == Piece::Kind::memory || piece.kind == Piece::Kind::value) {
    const bool in_memory = piece.kind == Piece::Kind::memory;
    parts.push_back({in_memory ? remaining : std::min<uint64_t>(remaining, 64),
                     node_of_term(piece.term, recall), in_memory});
    remaining -= parts.back().bit_size;
  }
  if (remaining == 0) return;
  const bool is_gone = piece.kind == Piece::Kind::optimised_out;
  parts.push_back({remaining, is_gone ? node::missing(trace::ValueStatus::optimised_out) : unsupported()});
  if (!piece.target) return;
  Value target = value_of_variable(*piece.target, recall);
  if (absence_of(target)) return;
  target.bit_offset = 8 * piece.target_offset;
  parts.back().target = std::make_shared<const Value>(std::move(target));
}

Value located_value(const symbols::Variable& variable, const Recall& recall) {
  Value value{.type = variable.type ? variable.type : trace::void_type()};
  const Piece* whole = variable.pieces.size() == 1 ? variable.pieces.data() : nullptr;
  // An array of unknown length and a function reach past the size of their type.
  if (whole != nullptr && whole->kind == Piece::Kind::memory)
    return value_in_memory(value.type, node_of_term(whole->term, recall));
  if (whole != nullptr && whole->kind == Piece::Kind::optimised_out && !whole->target)
    return computed_value(value.type, node::missing(trace::ValueStatus::optimised_out));
  if (whole != nullptr && whole->kind == Piece::Kind::unsupported)
    return computed_value(value.type, unsupported());
  for (const Piece& piece : variable.pieces) append_parts(value.parts, piece, recall);
  return value;
}

}  // namespace

NodeRef node_of_term(const symbols::TermRef& term, const Recall& recall) {
  return TermReader(recall).read(term, !recall, 0);
}

Value value_of_variable(const symbols::Variable& variable, const Recall& recall) {
  Value value = located_value(variable, recall);
  for (const auto& [first_index, count, byte_stride] : variable.dimensions) {
    value.dimensions.push_back(
        {node_of_term(first_index, recall), node_of_term(count, recall), node_of_term(byte_stride, recall)});
  }
  return value;
}

}  // namespace weft::lang

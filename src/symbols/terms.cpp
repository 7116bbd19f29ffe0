#include "symbols/terms.h"

#include <algorithm>
#include <array>
#include <bit>

namespace weft::symbols::terms {
namespace {

using Kind = Term::Kind;

constexpr std::array<Register, 8> kFirstDwarfRegisters = {Register::rax, Register::rdx, Register::rcx,
                                                          Register::rbx, Register::rsi, Register::rdi,
                                                          Register::rbp, Register::rsp};
constexpr uint64_t kFirstVectorRegister = 17;

TermRef make(Kind kind, uint64_t width, std::vector<TermRef> operands) {
  return std::make_shared<const Term>(Term{kind, static_cast<uint8_t>(width), 0, std::move(operands)});
}

std::optional<uint64_t> fold(Kind kind, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (kind) {
    case Kind::add:
      return left + right;
    case Kind::subtract:
      return left - right;
    case Kind::multiply:
      return left * right;
    case Kind::bit_and:
      return left & right;
    case Kind::bit_or:
      return left | right;
    case Kind::bit_xor:
      return left ^ right;
    case Kind::shift_left:
      return right < 64 ? left << right : 0;
    case Kind::shift_right_unsigned:
      return right < 64 ? left >> right : 0;
    case Kind::shift_right_signed:
      return static_cast<uint64_t>(signed_left >> std::min<uint64_t>(right, 63));
    case Kind::equal:
      return left == right;
    case Kind::not_equal:
      return left != right;
    case Kind::less:
      return signed_left < signed_right;
    case Kind::less_or_equal:
      return signed_left <= signed_right;
    default:
      return std::nullopt;
  }
}

// Of 1 to 8 bytes, touching no others.
TermRef load_exactly(const TermRef& address, uint64_t size) {
  const uint64_t first = std::bit_floor(size);
  if (first == size) return make(Kind::load, size, {address});
  const TermRef rest = load_exactly(plus(address, first), size - first);
  return binary(Kind::bit_or, load_exactly(address, first),
                binary(Kind::shift_left, rest, constant(first * 8)));
}

}  // namespace

std::optional<uint64_t> constant_value(const TermRef& term) {
  if (term == nullptr || term->kind != Kind::constant) return std::nullopt;
  return term->value;
}

TermRef leaf(Kind kind, uint64_t value) { return std::make_shared<const Term>(Term{kind, 8, value}); }
TermRef constant(uint64_t value) { return leaf(Kind::constant, value); }
TermRef constant(RuntimeAddress address) { return constant(address.value); }
TermRef general_register(Register reg) { return leaf(Kind::reg, static_cast<uint64_t>(reg)); }
TermRef unreadable_address() { return constant(uint64_t{1} << 63); }

TermRef dwarf_register(uint64_t number) {
  if (number < kFirstDwarfRegisters.size()) return general_register(kFirstDwarfRegisters[number]);
  if (number < 16) return leaf(Kind::reg, number);
  return number - kFirstVectorRegister < 16 ? leaf(Kind::vector_low, number - kFirstVectorRegister) : nullptr;
}

TermRef unary(Kind kind, TermRef operand, uint64_t width) { return make(kind, width, {std::move(operand)}); }

TermRef binary(Kind kind, TermRef left, TermRef right, uint64_t width) {
  const auto known_left = constant_value(left);
  const auto known_right = constant_value(right);
  if (known_left && known_right) {
    if (const auto folded = fold(kind, *known_left, *known_right)) return constant(*folded);
  }
  const bool zero_changes_nothing =
      kind == Kind::add || kind == Kind::shift_left || kind == Kind::shift_right_unsigned;
  if (known_right == 0U && zero_changes_nothing) return left;
  if (known_right && kind == Kind::add && left->kind == Kind::add) {
    if (const auto inner = constant_value(left->operands[1]))
      return plus(left->operands[0], *inner + *known_right);
  }
  return make(kind, width, {std::move(left), std::move(right)});
}

TermRef plus(TermRef term, uint64_t offset) { return binary(Kind::add, std::move(term), constant(offset)); }

TermRef load(const TermRef& address, uint64_t width) { return load_exactly(address, width); }

TermRef extend(TermRef term, uint64_t width, bool is_signed) {
  if (width >= 8) return term;
  if (constant_value(term) || !std::has_single_bit(width)) {
    const TermRef unused_bits = constant(64 - width * 8);
    return binary(is_signed ? Kind::shift_right_signed : Kind::shift_right_unsigned,
                  binary(Kind::shift_left, std::move(term), unused_bits), unused_bits);
  }
  return unary(is_signed ? Kind::sign_extend : Kind::zero_extend, std::move(term), width);
}

TermRef select(TermRef condition, TermRef if_true, TermRef if_false) {
  if (const auto known = constant_value(condition)) return *known != 0 ? if_true : if_false;
  return make(Kind::select, 8, {std::move(condition), std::move(if_true), std::move(if_false)});
}

TermRef load_bits(const TermRef& address, uint64_t bit_offset, uint64_t bit_size, bool is_signed) {
  const TermRef start = plus(address, bit_offset / 8);
  const uint64_t skipped = bit_offset % 8;
  const uint64_t size = (skipped + bit_size + 7) / 8;
  TermRef bits =
      binary(Kind::shift_right_unsigned, load(start, std::min<uint64_t>(size, 8)), constant(skipped));
  if (size > 8) {
    bits =
        binary(Kind::bit_or, bits, binary(Kind::shift_left, load(plus(start, 8), 1), constant(64 - skipped)));
  }
  const TermRef unused_bits = constant(64 - bit_size);
  return binary(is_signed ? Kind::shift_right_signed : Kind::shift_right_unsigned,
                binary(Kind::shift_left, bits, unused_bits), unused_bits);
}

}  // namespace weft::symbols::terms

namespace weft::symbols {

Pieces in_memory(TermRef address, uint64_t bit_size) {
  return {{Piece::Kind::memory, bit_size, std::move(address)}};
}

Pieces optimised_out(uint64_t bit_size) { return {{Piece::Kind::optimised_out, bit_size}}; }
Pieces unsupported(uint64_t bit_size) { return {{Piece::Kind::unsupported, bit_size}}; }

Pieces in_value(const TermRef& term, uint64_t bit_size) {
  if (term == nullptr) return unsupported(bit_size);
  Pieces pieces;
  const auto add = [&](const TermRef& part) {
    pieces.push_back({Piece::Kind::value, std::min<uint64_t>(bit_size, 64), part});
    bit_size -= pieces.back().bit_size;
  };
  add(term);
  if (bit_size > 0 && term->kind == Term::Kind::vector_low)
    add(terms::leaf(Term::Kind::vector_high, term->value));
  if (bit_size > 0) pieces.push_back({Piece::Kind::unsupported, bit_size});
  return pieces;
}

TermRef value_of(const Variable& variable) {
  const trace::Type& type = *variable.type;
  const bool is_number_or_pointer =
      type.kind >= trace::TypeKind::boolean && type.kind <= trace::TypeKind::reference;
  if (variable.pieces.size() != 1 || !is_number_or_pointer || type.size == 0 || type.size > 8) return nullptr;
  const Piece& piece = variable.pieces.front();
  if (piece.kind != Piece::Kind::memory && piece.kind != Piece::Kind::value) return nullptr;
  return terms::extend(piece.kind == Piece::Kind::memory ? terms::load(piece.term, type.size) : piece.term,
                       type.size, type.is_signed);
}

}  // namespace weft::symbols

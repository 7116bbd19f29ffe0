#include "symbols/variables.h"

#include <deque>

#include "symbols/dwarf/expression.h"
#include "symbols/dwarf/type_reader.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

constexpr uint64_t kLargestConstant = 1 << 20;
constexpr unsigned kMostMembersSearched = 100000;

Pieces literal(ByteView given, const trace::Type& type, uint8_t filler) {
  if (type.size > kLargestConstant) return unsupported(type.size * 8);
  Bytes bytes(given.begin(), given.end());
  bytes.resize(type.size, filler);
  return {{Piece::Kind::literal, type.size * 8, nullptr, std::move(bytes)}};
}

Pieces constant_pieces(const Die& die, const trace::Type& type) {
  auto attribute = die.attribute(DW_AT_const_value);
  Dwarf_Block block;
  if (!attribute) return optimised_out(type.size * 8);
  if (dwarf_formblock(&*attribute, &block) == 0) return literal({block.data, block.length}, type, 0);
  if (const auto number = die.number(DW_AT_const_value)) {
    if (type.size <= 8) return in_value(terms::constant(*number), type.size * 8);
    const bool is_negative = attribute->form == DW_FORM_sdata && static_cast<int64_t>(*number) < 0;
    return literal(bytes_of(*number), type, is_negative ? 0xff : 0);
  }
  if (type.kind != trace::TypeKind::array) return optimised_out(type.size * 8);
  return literal(as_bytes(die.text(DW_AT_const_value)), type, 0);
}

// Null, like `object`, if the object's address is not known.
TermRef address_of_member(const TermRef& object, const trace::Member& member) {
  if (object == nullptr) return nullptr;
  if (member.virtual_base_slot == 0) return terms::plus(object, member.bit_offset / 8);
  const TermRef offset = terms::load(terms::plus(terms::load(object), 0 - member.virtual_base_slot));
  return terms::binary(Term::Kind::add, object, offset);
}

Pieces pieces_of_member(const TermRef& object, const trace::Member& member) {
  const uint64_t bits = member.type->size * 8;
  if (object == nullptr) return optimised_out(bits);
  if (member.bit_size == 0) return in_memory(address_of_member(object, member), bits);
  if (member.bit_size > 64) return unsupported(bits);
  return in_value(terms::load_bits(object, member.bit_offset, member.bit_size, member.type->is_signed), bits);
}

}  // namespace

DescribedVariable describe_variable(const Frame& frame, const Die& die) {
  DebugInformation& debug = *frame.module().debug();
  Variable variable{std::string(die.name()), debug.types().read(die.type())};
  if (!die.attribute(DW_AT_location)) {
    variable.pieces = constant_pieces(die, *variable.type);
    return {std::move(variable)};
  }
  const Expression expression = expression_at(debug, die, DW_AT_location, frame.position);
  Evaluation evaluation = evaluate(expression, frame, variable.type->size * 8);
  variable.pieces = std::move(evaluation.pieces);
  return {std::move(variable), evaluation.needs_prologue, !expression.is_from_list};
}

Variable describe_enumerator(DebugInformation& debug, const Die& enumerator, const Die& enumeration) {
  const trace::TypeRef type = debug.types().read(enumeration);
  return {std::string(enumerator.name()), type, constant_pieces(enumerator, *type)};
}

std::optional<Variable> member_through(const Variable& pointer, std::string_view name) {
  if (!pointer.type->pointee) return std::nullopt;
  // Breadth first, so that a class's own member hides its base's.
  std::deque<std::pair<trace::TypeRef, TermRef>> objects = {{pointer.type->pointee(), value_of(pointer)}};
  for (unsigned searched = 0; !objects.empty() && searched < kMostMembersSearched; objects.pop_front()) {
    const auto [type, address] = objects.front();
    for (const trace::Member& member : type->members) {
      searched++;
      if (member.is_base || member.name.empty()) {
        objects.emplace_back(member.type, address_of_member(address, member));
      } else if (member.name == name) {
        return Variable{member.name, member.type, pieces_of_member(address, member)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft::symbols

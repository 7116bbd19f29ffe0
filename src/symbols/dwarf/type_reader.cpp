#include "symbols/dwarf/type_reader.h"

#include <bit>

#include "symbols/dwarf/type_names.h"

namespace weft::symbols {
namespace {

using trace::Type;
using trace::TypeKind;
using trace::TypeRef;

// Keeps sizes in bits from overflowing.
constexpr uint64_t kLargestSize = uint64_t{1} << 48;

uint64_t size_of(const Die& die) { return std::min(die.number(DW_AT_byte_size).value_or(0), kLargestSize); }

Type raw_bytes(uint64_t size) { return *trace::array_of(trace::integer_type(1, false), size); }

Type complex_number(uint64_t size) {
  if (size != 8 && size != 16 && size != 32) return raw_bytes(size);
  const TypeRef part = trace::floating_type(size / 2);
  return {
      .kind = TypeKind::structure, .size = size, .members = {{"real", part, 0}, {"imag", part, size * 4}}};
}

Type base_type(const Die& die) {
  const uint64_t size = size_of(die);
  const uint64_t encoding = die.number(DW_AT_encoding).value_or(0);
  if (encoding == DW_ATE_complex_float) return complex_number(size);
  if (size == 0) return {.kind = TypeKind::structure};
  if (size > 16 || !std::has_single_bit(size)) return raw_bytes(size);
  switch (encoding) {
    case DW_ATE_boolean:
      return {.kind = TypeKind::boolean, .size = size};
    case DW_ATE_float:
      if (size != 4 && size != 8 && die.name() != "long double") return raw_bytes(size);
      return *trace::floating_type(size);
    case DW_ATE_signed_char:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
      return *trace::integer_type(size, encoding == DW_ATE_signed_char);
    case DW_ATE_signed:
    case DW_ATE_unsigned:
      return {.kind = TypeKind::integer, .size = size, .is_signed = encoding == DW_ATE_signed};
    default:
      return raw_bytes(size);
  }
}

// By name, since a unit often only declares the library's string.
std::optional<Type> text_type(std::string_view name) {
  if (name == "&str" || name == "&mut str") {
    return Type{.kind = TypeKind::structure, .size = 16, .text = Type::Text::pointer_then_length};
  }
  if (name == "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >") {
    return Type{.kind = TypeKind::structure, .size = 32, .text = Type::Text::pointer_then_length};
  }
  if (name == "std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >") {
    return Type{.kind = TypeKind::structure, .size = 24, .text = Type::Text::libcxx_string};
  }
  return std::nullopt;
}

std::span<const Dwarf_Op> member_location(const Die& member) {
  auto attribute = member.own_attribute(DW_AT_data_member_location);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (!attribute || dwarf_getlocation(&*attribute, &operations, &count) != 0) return {};
  return {operations, count};
}

uint64_t byte_offset_of(const Die& member) {
  if (const auto offset = member.number(DW_AT_data_member_location)) return *offset;
  const std::span<const Dwarf_Op> operations = member_location(member);
  return operations.size() == 1 && operations[0].atom == DW_OP_plus_uconst ? operations[0].number : 0;
}

// Compilers write: dup, deref, SLOT, minus, deref, plus.
uint64_t virtual_base_slot_of(const Die& base) {
  const std::span<const Dwarf_Op> operations = member_location(base);
  if (operations.size() != 6 || operations[3].atom != DW_OP_minus) return 0;
  const Dwarf_Op& slot = operations[2];
  return slot.atom >= DW_OP_lit0 && slot.atom <= DW_OP_lit31 ? uint64_t{slot.atom} - DW_OP_lit0 : slot.number;
}

}  // namespace

TypeRef TypeReader::read(const Die& type) {
  if (!type || depth_ > kDeepestNesting) return trace::void_type();
  // The stand-in ends a type that holds itself.
  const auto [known, is_new] = known_.try_emplace(type.id());
  if (!is_new) return known->second != nullptr ? known->second : trace::void_type();
  depth_++;
  Type converted = convert(type);
  depth_--;
  converted.name = type_name(debug_, type);
  return known_[type.id()] = std::make_shared<const Type>(std::move(converted));
}

Type TypeReader::convert(const Die& die) {
  if (die.peeled() != die) return *read(die.peeled());
  if (die.is_aggregate()) return aggregate(die);
  switch (die.tag()) {
    case DW_TAG_base_type:
      return base_type(die);
    case DW_TAG_pointer_type:
      return pointer(die, TypeKind::pointer);
    case DW_TAG_unspecified_type:
      return die.name() == "decltype(nullptr)" ? pointer(die, TypeKind::pointer) : Type();
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return pointer(die, TypeKind::reference);
    case DW_TAG_ptr_to_member_type:
      if (die.type().peeled().tag() != DW_TAG_subroutine_type) return *trace::integer_type(8, true);
      return *trace::array_of(trace::integer_type(8, false), 2);
    case DW_TAG_array_type:
      return array(die);
    case DW_TAG_enumeration_type:
      return enumeration(debug_.definition_of(die));
    case DW_TAG_subroutine_type:
    case DW_TAG_subprogram:
      return {.kind = TypeKind::function, .size = 1};
    default:
      return raw_bytes(size_of(die));
  }
}

Type TypeReader::pointer(const Die& die, TypeKind kind) {
  return {.kind = kind, .size = 8, .pointee = [reader = weak_from_this(), target = die.type()] {
            const auto alive = reader.lock();
            return alive != nullptr ? alive->read(target) : trace::void_type();
          }};
}

Type TypeReader::array(const Die& die) {
  const std::vector<std::optional<uint64_t>> lengths = dimensions_of(die);
  TypeRef element = read(die.type());
  const std::string element_name = element->name;
  std::string brackets;
  for (auto length = lengths.rbegin(); length != lengths.rend(); ++length) {
    const bool is_known =
        *length && !element->is_incomplete && **length <= kLargestSize / std::max<uint64_t>(element->size, 1);
    Type row = *trace::array_of(element, is_known ? **length : 0);
    brackets.insert(0, "[" + (is_known ? std::to_string(row.count) : "") + "]");
    row.name = std::string(element_name).append(" ").append(brackets);
    row.is_incomplete = !is_known;
    element = std::make_shared<const Type>(std::move(row));
  }
  return *element;
}

Type TypeReader::enumeration(const Die& die) {
  const TypeRef underlying = read(die.type());
  Type type{.kind = TypeKind::enumeration,
            .size = size_of(die) != 0 ? size_of(die) : underlying->size,
            .is_signed = underlying->is_signed};
  if (type.size > 8 || !std::has_single_bit(type.size)) return raw_bytes(type.size);
  for (const Die& child : die.children()) {
    if (child.tag() != DW_TAG_enumerator) continue;
    const auto value = static_cast<int64_t>(child.number(DW_AT_const_value).value_or(0));
    type.is_signed |= value < 0 && !die.type();
    type.enumerators.push_back({std::string(child.name()), value});
  }
  return type;
}

Type TypeReader::aggregate(const Die& die) {
  const std::optional<Type> text = text_type(debug_.qualified_name(die));
  if (text && die.is_declaration()) return *text;
  const Die definition = debug_.definition_of(die);
  if (definition != die) return *read(definition);
  Type type{.kind = die.tag() == DW_TAG_union_type ? TypeKind::union_type : TypeKind::structure,
            .size = size_of(die),
            .is_incomplete = die.is_declaration(),
            .text = text ? text->text : Type::Text::none};
  for (const Die& child : die.children()) {
    const bool is_data = child.tag() == DW_TAG_member && !child.is_declaration();
    if (!type.is_incomplete && (is_data || child.tag() == DW_TAG_inheritance)) {
      type.members.push_back(member(child));
    }
  }
  return type;
}

trace::Member TypeReader::member(const Die& die) {
  trace::Member member{
      .name = std::string(die.name()),
      .type = read(die.type()),
      .bit_offset = die.number(DW_AT_data_bit_offset).value_or(byte_offset_of(die) * 8),
      .bit_size = static_cast<uint32_t>(std::min<uint64_t>(die.number(DW_AT_bit_size).value_or(0), 128)),
      .is_base = die.tag() == DW_TAG_inheritance};
  // The older style counts from the most significant bit of the storage unit.
  if (const auto from_top = die.number(DW_AT_bit_offset)) {
    const uint64_t storage_bits = die.number(DW_AT_byte_size).value_or(member.type->size) * 8;
    member.bit_offset += storage_bits - *from_top - member.bit_size;
  }
  if (member.is_base) {
    member.name = member.type->name;
    member.virtual_base_slot = virtual_base_slot_of(die);
  }
  return member;
}

}  // namespace weft::symbols

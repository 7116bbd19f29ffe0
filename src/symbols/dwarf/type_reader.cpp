#include "symbols/dwarf/type_reader.h"

#include <algorithm>
#include <bit>

#include "symbols/dwarf/array_shape.h"
#include "symbols/dwarf/attributes.h"
#include "symbols/dwarf/base_types.h"
#include "symbols/dwarf/type_names.h"

namespace weft::symbols {
namespace {

using trace::Type;
using trace::TypeKind;
using trace::TypeRef;

// Keeps sizes in bits from overflowing.
constexpr uint64_t kLargestSize = uint64_t{1} << 48;

std::optional<uint64_t> size_of(const Die& die) {
  const std::optional<int64_t> size = constant_of(die, DW_AT_byte_size);
  return size ? std::optional(std::min(static_cast<uint64_t>(*size), kLargestSize)) : std::nullopt;
}

Type unsupported_type(std::optional<uint64_t> size) {
  return {.kind = TypeKind::unsupported, .size = size.value_or(0), .is_incomplete = !size};
}

bool is_integral(const Type& type) {
  return type.kind == TypeKind::boolean || type.kind == TypeKind::character ||
         type.kind == TypeKind::integer || type.kind == TypeKind::enumeration;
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

// Nothing if it is computed at run time.
std::optional<uint64_t> byte_offset_of(const Die& member) {
  if (!member.has_own(DW_AT_data_member_location)) return 0;
  if (const auto offset = constant_of(member, DW_AT_data_member_location)) return *offset;
  const std::span<const Dwarf_Op> operations = member_location(member);
  if (operations.size() != 1 || operations[0].atom != DW_OP_plus_uconst) return std::nullopt;
  return operations[0].number;
}

// Compilers write: dup, deref, SLOT, minus, deref, plus. Zero for anything else.
uint64_t virtual_base_slot_of(const Die& base) {
  const std::span<const Dwarf_Op> steps = member_location(base);
  if (steps.size() != 6 || steps[0].atom != DW_OP_dup || steps[1].atom != DW_OP_deref ||
      steps[3].atom != DW_OP_minus || steps[4].atom != DW_OP_deref || steps[5].atom != DW_OP_plus) {
    return 0;
  }
  const Dwarf_Op& slot = steps[2];
  if (slot.atom >= DW_OP_lit0 && slot.atom <= DW_OP_lit31) return uint64_t{slot.atom} - DW_OP_lit0;
  return slot.atom >= DW_OP_const1u && slot.atom <= DW_OP_consts ? slot.number : 0;
}

// Ada keeps such a range without a sign bit where it is short of room.
bool is_never_negative(const Die& type) {
  return type.tag() == DW_TAG_subrange_type && constant_of(type, DW_AT_lower_bound).value_or(-1) >= 0;
}

// Of a variant. A 128-bit one is a block.
std::optional<int64_t> discriminant_of(const Die& variant, bool is_signed) {
  if (const auto value = constant_of(variant, DW_AT_discr_value, is_signed)) return value;
  auto attribute = variant.own_attribute(DW_AT_discr_value);
  Dwarf_Block block;
  if (!attribute || dwarf_formblock(&*attribute, &block) != 0 || block.length != 16) return std::nullopt;
  const auto low = *read_at<int64_t>({block.data, block.length}, 0);
  const auto high = *read_at<int64_t>({block.data, block.length}, 8);
  return high == (is_signed && low < 0 ? -1 : 0) ? std::optional(low) : std::nullopt;
}

void add_static_names(const Die& child, const std::string& scope, std::vector<std::string>& names) {
  if (child.tag() == DW_TAG_member || child.tag() == DW_TAG_variable)
    names.push_back(scope + "::" + std::string(child.name()));
  if (child.tag() != DW_TAG_enumeration_type || child.flag(DW_AT_enum_class)) return;
  for (const Die& enumerator : child.children())
    names.push_back(scope + "::" + std::string(enumerator.name()));
}

}  // namespace

TypeRef TypeReader::read(const Die& type) {
  if (!type) return trace::void_type();
  const auto stand_in = [] { return std::make_shared<const Type>(unsupported_type(std::nullopt)); };
  if (depth_ > kDeepestNesting) return stand_in();
  // The stand-in also ends a type that holds itself.
  const auto [known, is_new] = known_.try_emplace(type.id());
  if (!is_new) return known->second != nullptr ? known->second : stand_in();
  depth_++;
  // GNAT can put a type's true description into its name.
  std::optional<Type> converted =
      type.name().find("___X") == std::string_view::npos ? convert(type) : std::nullopt;
  depth_--;
  if (!converted) converted = unsupported_type(size_of(type));
  converted->name = type_name(debug_, type);
  return known_[type.id()] = std::make_shared<const Type>(std::move(*converted));
}

TypeRef TypeReader::element_of(const Die& type) {
  if (type.tag() == DW_TAG_string_type) return trace::char_type();
  TypeRef element = read(type.type());
  // An array of int8_t holds numbers. As text it would end at its first zero.
  if (element->kind != TypeKind::character || type.type().peeled().name() != "signed char") return element;
  Type number = *element;
  number.kind = TypeKind::integer;
  return std::make_shared<const Type>(std::move(number));
}

std::optional<Type> TypeReader::convert(const Die& die) {
  if (die.is_alias()) return has_only(die, {DW_AT_type}) ? std::optional(*read(die.type())) : std::nullopt;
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
      // How to apply it to an object has no bearing on its own value.
      if (!has_only(die, {DW_AT_type, DW_AT_use_location})) return std::nullopt;
      if (die.type().peeled().tag() != DW_TAG_subroutine_type) return *trace::integer_type(8, true);
      return *trace::array_of(trace::integer_type(8, false), 2);
    case DW_TAG_array_type:
    case DW_TAG_string_type:
      return array(die);
    case DW_TAG_subrange_type:
      return subrange(die);
    case DW_TAG_enumeration_type:
      return enumeration(debug_.definition_of(die));
    case DW_TAG_subroutine_type:
    case DW_TAG_subprogram:
      return Type{.kind = TypeKind::function, .size = 1};
    default:
      return std::nullopt;
  }
}

std::optional<Type> TypeReader::pointer(const Die& die, TypeKind kind) {
  if (!has_only(die, {DW_AT_type, DW_AT_byte_size}) || size_of(die).value_or(8) != 8) return std::nullopt;
  return Type{.kind = kind, .size = 8, .pointee = [reader = weak_from_this(), target = die.type()] {
                const auto alive = reader.lock();
                return alive != nullptr ? alive->read(target) : trace::void_type();
              }};
}

// One whose shape is known only at run time is left to the variable that has it: see dynamic_arrays.h.
std::optional<Type> TypeReader::array(const Die& die) {
  std::optional<ArrayShape> shape = shape_of(debug_, die);
  TypeRef element = element_of(die);
  if (!shape || !shape->is_plain(element->size)) return std::nullopt;
  if (element->kind == TypeKind::unsupported && element->is_incomplete) return std::nullopt;
  if (!shape->is_column_major) std::ranges::reverse(shape->subranges);
  const std::string element_name = element->name;
  std::string brackets;
  Type row;
  for (const Subrange& range : shape->subranges) {
    const std::optional<uint64_t> count = range.constant_count();
    const bool is_known =
        count && !element->is_incomplete && *count <= kLargestSize / std::max<uint64_t>(element->size, 1);
    row = *trace::array_of(element, is_known ? *count : 0);
    brackets.insert(0, "[" + (is_known ? std::to_string(row.count) : "") + "]");
    row.name = std::string(element_name).append(" ").append(brackets);
    row.is_incomplete = !is_known;
    row.first_index = *range.lower.constant;
    element = std::make_shared<const Type>(row);
  }
  if (shape->is_column_major) row.column_major_rank = static_cast<uint32_t>(shape->subranges.size());
  // With less room than its elements need, it is packed. With more, it is padded, as a vector of three is.
  if (!die.has_own(DW_AT_byte_size) || row.is_incomplete) return row;
  if (size_of(die).value_or(0) < row.size) return std::nullopt;
  if (die.flag(DW_AT_GNU_vector)) row.size = size_of(die).value_or(0);
  return row;
}

// A number with a range of its own, in Ada or Pascal.
std::optional<Type> TypeReader::subrange(const Die& die) {
  Type type = *read(die.type());
  const uint64_t size = size_of(die).value_or(type.size);
  if (size > 16 || !std::has_single_bit(size)) return std::nullopt;
  if (!has_only(die, {DW_AT_type, DW_AT_byte_size, DW_AT_lower_bound, DW_AT_upper_bound}) ||
      !is_integral(type))
    return unsupported_type(size);
  if (size < type.size && is_never_negative(die)) type.is_signed = false;
  if (size != 1 && type.kind == TypeKind::character) type.kind = TypeKind::integer;
  type.size = size;
  return type;
}

std::optional<Type> TypeReader::enumeration(const Die& die) {
  const TypeRef underlying = read(die.type());
  const uint64_t encoding = die.number(DW_AT_encoding).value_or(0);
  Type type{.kind = TypeKind::enumeration,
            .size = size_of(die).value_or(underlying->size),
            .is_signed = underlying->is_signed || encoding == DW_ATE_signed};
  if (!has_only(die, {DW_AT_type, DW_AT_byte_size, DW_AT_encoding}) ||
      (die.type() && !is_integral(*underlying)))
    return std::nullopt;
  if (type.size > 8 || !std::has_single_bit(type.size)) return std::nullopt;
  for (const Die& child : die.children()) {
    if (takes_no_room(child)) continue;
    const std::optional<int64_t> value = constant_of(child, DW_AT_const_value);
    if (child.tag() != DW_TAG_enumerator || !value || !has_only(child, {DW_AT_const_value}))
      return std::nullopt;
    type.is_signed |= *value < 0 && !die.type();
    type.enumerators.push_back({std::string(child.name()), *value});
  }
  return type;
}

std::optional<Type> TypeReader::aggregate(const Die& die) {
  const std::string name = debug_.qualified_name(die);
  std::optional<Type> text = text_type(name);
  if (text && die.is_declaration()) return text;
  const Die definition = debug_.definition_of(die);
  if (definition != die) return *read(definition);
  Type type{.kind = die.tag() == DW_TAG_union_type ? TypeKind::union_type : TypeKind::structure,
            .size = size_of(die).value_or(0),
            .is_incomplete = die.is_declaration(),
            .text = text ? text->text : Type::Text::none};
  type.class_name = name;
  if (type.is_incomplete) return type;
  if (name.ends_with('>')) type.template_argument = template_arguments_of(die);
  type.stated_alignment = die.number(DW_AT_alignment).value_or(0);
  if (!size_of(die) || !has_only(die, {DW_AT_byte_size})) return std::nullopt;
  for (const Die& child : die.children()) {
    if (takes_no_room(child)) {
      add_static_names(child, name, type.static_names);
    } else if (child.tag() == DW_TAG_member || child.tag() == DW_TAG_inheritance) {
      type.members.push_back(member(child));
      type.stated_alignment = std::max(type.stated_alignment, child.number(DW_AT_alignment).value_or(0));
    } else if (child.tag() != DW_TAG_variant_part) {
      return std::nullopt;
    } else if (type.members.empty() && child.reference(DW_AT_discr).name().empty()) {
      return rust_enum(die, child);
    } else {
      // An Ada record. The members that all its variants have can still be read.
      type.members.push_back({"variant part", std::make_shared<const Type>(unsupported_type(std::nullopt))});
    }
  }
  return type;
}

std::function<TypeRef(size_t)> TypeReader::template_arguments_of(const Die& die) {
  return [reader = weak_from_this(), die](size_t position) -> TypeRef {
    const auto alive = reader.lock();
    if (alive == nullptr) return nullptr;
    for (const Die& child : die.children()) {
      const bool is_type = child.tag() == DW_TAG_template_type_parameter;
      if ((is_type || child.tag() == DW_TAG_template_value_parameter) && position-- == 0)
        return is_type ? alive->read(child.type()) : nullptr;
    }
    return nullptr;
  };
}

// Each variant has one member: a struct with its name and its fields, which spans the whole enum. The tag may
// lie in a field of the variant that has no value, where that field's type leaves values unused.
std::optional<Type> TypeReader::rust_enum(const Die& die, const Die& variant_part) {
  if (!has_only(variant_part, {DW_AT_discr})) return std::nullopt;
  Type type{
      .kind = TypeKind::variant, .size = size_of(die).value_or(0), .class_name = debug_.qualified_name(die)};
  const Die tag = variant_part.reference(DW_AT_discr);
  if (tag) {
    type.members.push_back(member(tag));
    type.members.front().name.clear();
    if (!is_integral(*type.members.front().type)) return std::nullopt;
  }
  size_t defaults = 0;
  for (const Die& variant : variant_part.children()) {
    if (variant == tag) continue;
    std::vector<Die> content;
    for (const Die& child : variant.children()) content.push_back(child);
    if (variant.tag() != DW_TAG_variant || !has_only(variant, {DW_AT_discr_value}) || content.size() != 1)
      return std::nullopt;
    trace::Member fields = member(content.front());
    // The members for the states of a coroutine have only numbers for names.
    fields.name = content.front().type().name();
    if (fields.type->kind != TypeKind::structure || fields.name.empty()) return std::nullopt;
    if (tag && variant.has_own(DW_AT_discr_value)) {
      const std::optional<int64_t> value = discriminant_of(variant, type.members.front().type->is_signed);
      if (!value) return std::nullopt;
      type.enumerators.push_back({fields.name, *value});
    } else if (++defaults > 1) {
      return std::nullopt;
    }
    type.members.push_back(std::move(fields));
  }
  return type;
}

trace::Member TypeReader::member(const Die& die) {
  const bool is_base = die.tag() == DW_TAG_inheritance;
  trace::Member member{.type = read(die.type()), .is_base = is_base};
  member.name = is_base ? member.type->name : die.name();
  member.virtual_base_slot = is_base ? virtual_base_slot_of(die) : 0;
  if (member.virtual_base_slot != 0) return member;

  const std::optional<uint64_t> byte_offset = byte_offset_of(die);
  const uint64_t type_bits = member.type->size * 8;
  const uint64_t bits = die.has_own(DW_AT_bit_size) ? die.number(DW_AT_bit_size).value_or(0) : type_bits;
  member.bit_offset = die.number(DW_AT_data_bit_offset).value_or(byte_offset.value_or(0) * 8);
  // The older style counts from the most significant bit of the storage unit.
  if (const auto from_top = die.number(DW_AT_bit_offset))
    member.bit_offset += size_of(die).value_or(member.type->size) * 8 - *from_top - bits;
  const bool is_bit_field = die.has_own(DW_AT_bit_size) && is_integral(*member.type) && bits != 0;
  // C++ allows a bit-field that is wider than its type. The rest is padding.
  if (is_bit_field) member.bit_size = static_cast<uint32_t>(std::min(bits, type_bits));

  const bool is_understood =
      byte_offset && (is_bit_field || (bits == type_bits && member.bit_offset % 8 == 0)) &&
      member.bit_offset % 8 + member.bit_size <= 128 &&
      (die.has_own(DW_AT_bit_size) || size_of(die).value_or(member.type->size) == member.type->size) &&
      has_only(die, {DW_AT_type, DW_AT_data_member_location, DW_AT_data_bit_offset, DW_AT_bit_offset,
                     DW_AT_bit_size, DW_AT_byte_size});
  if (!is_understood) {
    Type unsupported = unsupported_type(std::nullopt);
    unsupported.name = member.type->name;
    return {.name = member.name,
            .type = std::make_shared<const Type>(std::move(unsupported)),
            .is_base = is_base};
  }
  if (is_bit_field && is_never_negative(die.type().peeled())) {
    Type without_sign = *member.type;
    without_sign.is_signed = false;
    member.type = std::make_shared<const Type>(std::move(without_sign));
  }
  return member;
}

}  // namespace weft::symbols

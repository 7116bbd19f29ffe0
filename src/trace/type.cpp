#include "trace/type.h"

#include <algorithm>

namespace weft::trace {
namespace {

TypeRef scalar(TypeKind kind, std::string name, uint64_t size, bool is_signed) {
  return std::make_shared<const Type>(
      Type{.kind = kind, .name = std::move(name), .size = size, .is_signed = is_signed});
}

}  // namespace

TypeRef void_type() { return scalar(TypeKind::void_type, "void", 0, false); }
TypeRef bool_type() { return scalar(TypeKind::boolean, "bool", 1, false); }
TypeRef char_type() { return scalar(TypeKind::character, "char", 1, true); }
TypeRef code_address_type() { return scalar(TypeKind::code_address, "void *", 8, false); }

TypeRef integer_type(uint64_t size, bool is_signed) {
  if (size == 1)
    return scalar(TypeKind::character, is_signed ? "signed char" : "unsigned char", 1, is_signed);
  const std::string name = size == 2 ? "short" : size == 4 ? "int" : size == 8 ? "long" : "__int128";
  return scalar(TypeKind::integer, is_signed ? name : "unsigned " + name, size, is_signed);
}

TypeRef floating_type(uint64_t size) {
  return scalar(TypeKind::floating, size == 4 ? "float" : size == 8 ? "double" : "long double", size, true);
}

TypeRef pointer_to(const TypeRef& pointee) {
  return std::make_shared<const Type>(
      Type{.kind = TypeKind::pointer,
           .name = pointee->name + (pointee->name.ends_with('*') ? "*" : " *"),
           .size = 8,
           .pointee = [pointee] { return pointee; }});
}

TypeRef array_of(const TypeRef& element, uint64_t count) {
  return std::make_shared<const Type>(Type{.kind = TypeKind::array,
                                           .name = element->name + " [" + std::to_string(count) + "]",
                                           .size = element->size * count,
                                           .element = element,
                                           .count = count});
}

TypeRef unsized_array_of(const TypeRef& element, size_t rank, int64_t first_index) {
  TypeRef array = element;
  for (std::string name = element->name + " "; rank > 0; rank--) {
    name += "[]";
    array = std::make_shared<const Type>(Type{.kind = TypeKind::array,
                                              .name = name,
                                              .is_incomplete = true,
                                              .element = array,
                                              .first_index = first_index});
  }
  return array;
}

TypeRef styled(const TypeRef& type, Style style) {
  Type copy = *type;
  copy.style = style;
  return std::make_shared<const Type>(std::move(copy));
}

const Member* tag_of(const Type& variant_type) {
  const std::vector<Member>& members = variant_type.members;
  return !members.empty() && members.front().name.empty() ? &members.front() : nullptr;
}

const Enumerator* tag_value_of(const Type& variant_type, const Member& variant) {
  const auto found = std::ranges::find(variant_type.enumerators, variant.name, &Enumerator::name);
  return found != variant_type.enumerators.end() ? &*found : nullptr;
}

}  // namespace weft::trace

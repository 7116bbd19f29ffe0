#include "trace/address_fields.h"

namespace weft::trace {
namespace {

bool points_to_function(const Type& type) {
  if (type.kind != TypeKind::pointer || !type.pointee) return false;
  const TypeRef pointee = type.pointee();
  return pointee && pointee->kind == TypeKind::function;
}

}  // namespace

std::vector<AddressField> address_fields(const Schema& schema) {
  std::vector<AddressField> fields;
  for (const Field& field : schema.fields) {
    if (!field.slot.status_offset && field.slot.status > ValueStatus::truncated) continue;
    const bool is_return_address = field.type->kind == TypeKind::code_address;
    if (field.slot.encoding == Encoding::stack || is_return_address || points_to_function(*field.type))
      fields.push_back({field.slot, is_return_address});
  }
  return fields;
}

}  // namespace weft::trace

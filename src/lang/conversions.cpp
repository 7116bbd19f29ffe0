#include "lang/conversions.h"

#include <bit>

#include "lang/callers.h"

namespace weft::lang {
namespace {

using ir::Op;
using trace::TypeKind;

struct StandardType {
  std::string_view name;
  uint64_t size;
  bool is_signed;
};

constexpr StandardType kStandardTypes[] = {
    {"int8_t", 1, true},   {"uint8_t", 1, false},   {"int16_t", 2, true},   {"uint16_t", 2, false},
    {"int32_t", 4, true},  {"uint32_t", 4, false},  {"int64_t", 8, true},   {"uint64_t", 8, false},
    {"intptr_t", 8, true}, {"uintptr_t", 8, false}, {"intmax_t", 8, true},  {"uintmax_t", 8, false},
    {"ssize_t", 8, true},  {"size_t", 8, false},    {"ptrdiff_t", 8, true}, {"off_t", 8, true},
    {"pid_t", 4, true}};

const trace::TypeRef& unsigned_int_type() {
  static const trace::TypeRef type = trace::integer_type(4, false);
  return type;
}

bool is_number_or_pointer(TypeKind kind) {
  return (kind >= TypeKind::boolean && kind <= TypeKind::reference) || kind == TypeKind::code_address;
}

bool is_signed_integer(const trace::Type& type) { return type.is_signed && type.kind != TypeKind::floating; }

NodeRef to_floating(const Scalar& from, unsigned width) {
  if (from.is_floating())
    return from.width() == width ? from.node : node::floating(Op::float_resize, width, from.node);
  const bool needs_top_bit = !from.type->is_signed && from.node->unsigned_bits == 64;
  return node::floating(needs_top_bit ? Op::unsigned_to_float : Op::signed_to_float, width, from.node);
}

NodeRef floating_to_integer(const Scalar& from, const trace::Type& to) {
  const unsigned width = from.width();
  NodeRef truncated = node::floating(Op::float_to_signed, width, from.node);
  if (to.is_signed || to.size < 8) return truncated;
  const NodeRef half_range =
      node::constant(width == 4 ? std::bit_cast<uint32_t>(0x1p63F) : std::bit_cast<uint64_t>(0x1p63));
  const NodeRef excess = node::floating(Op::float_to_signed, width,
                                        node::floating(Op::float_subtract, width, from.node, half_range));
  return node::select(node::compare(ir::Condition::float_less_or_equal, half_range, from.node, width),
                      node::binary(Op::bit_xor, excess, uint64_t{1} << 63), truncated);
}

}  // namespace

const trace::TypeRef& int_type() {
  static const trace::TypeRef type = trace::integer_type(4, true);
  return type;
}

const trace::TypeRef& long_type() {
  static const trace::TypeRef type = trace::integer_type(8, true);
  return type;
}

const trace::TypeRef& unsigned_long_type() {
  static const trace::TypeRef type = trace::integer_type(8, false);
  return type;
}

const trace::TypeRef& double_type() {
  static const trace::TypeRef type = trace::floating_type(8);
  return type;
}

trace::TypeRef standard_type(std::string_view name) {
  const std::string_view bare = name.starts_with("std::") ? name.substr(5) : name;
  for (const StandardType& known : kStandardTypes) {
    if (known.name != bare) continue;
    return std::make_shared<const trace::Type>(trace::Type{.kind = TypeKind::integer,
                                                           .name = std::string(name),
                                                           .size = known.size,
                                                           .is_signed = known.is_signed});
  }
  return nullptr;
}

std::vector<std::string> standard_type_names() {
  std::vector<std::string> names;
  for (const StandardType& known : kStandardTypes) names.emplace_back(known.name);
  return names;
}

trace::TypeRef pointee_of(const trace::Type& pointer) {
  trace::TypeRef pointee = pointer.pointee ? pointer.pointee() : nullptr;
  return pointee ? pointee : trace::void_type();
}

bool is_computable(const trace::Type& type) {
  if (type.kind == TypeKind::floating) return type.size == 4 || type.size == 8;
  return is_number_or_pointer(type.kind) && std::has_single_bit(type.size) && type.size <= 8;
}

NodeRef read_scalar(const Value& value) {
  const auto whole = static_cast<unsigned>(8 * value.type->size);
  const unsigned size = value.bit_field_size != 0 ? std::min(value.bit_field_size, whole) : whole;
  return read_bits(value, 0, size, is_signed_integer(*value.type));
}

Result<Scalar> to_scalar(const Value& value) {
  const trace::Type& type = *value.type;
  if (type.kind == TypeKind::array || type.kind == TypeKind::function) {
    NodeRef address = address_of(value);
    if (!address) return error("probe.no_address");
    return Scalar{trace::pointer_to(type.element ? type.element : value.type), std::move(address)};
  }
  if (type.kind == TypeKind::unsupported) return error("probe.unsupported_type", {{"type", type.name}});
  if (!is_number_or_pointer(type.kind)) return error("probe.not_a_number", {{"type", type.name}});
  if (!is_computable(type)) return error("probe.too_wide", {{"type", type.name}});
  if (type.kind == TypeKind::code_address) {
    // Without its mark, the address would be shown as the wrong function.
    const NodeRef word = read_scalar(value);
    NodeRef address = address_in_word(word);
    return Scalar{address == word ? value.type : trace::pointer_to(trace::void_type()), std::move(address)};
  }
  const uint32_t bits = value.bit_field_size;
  if (bits == 0 || bits > 32) return Scalar{value.type, read_scalar(value)};
  return Scalar{bits == 32 && !type.is_signed ? unsigned_int_type() : int_type(), read_scalar(value)};
}

Scalar promote(Scalar scalar) {
  if (!scalar.is_integer()) return scalar;
  const bool is_signed = scalar.type->is_signed;
  if (scalar.width() == 8)
    scalar.type = is_signed ? long_type() : unsigned_long_type();
  else
    scalar.type = is_signed || scalar.width() < 4 ? int_type() : unsigned_int_type();
  return scalar;
}

trace::TypeRef common_type(const Scalar& left, const Scalar& right) {
  if (left.is_floating() != right.is_floating()) return left.is_floating() ? left.type : right.type;
  const trace::TypeRef first = promote(left).type;
  const trace::TypeRef second = promote(right).type;
  if (first->size != second->size) return first->size > second->size ? first : second;
  return first->is_signed ? second : first;
}

Scalar convert(const Scalar& from, const trace::TypeRef& to) {
  const auto width = static_cast<unsigned>(to->size);
  if (to->kind == TypeKind::boolean) return {to, truth_of(from)};
  if (to->kind == TypeKind::floating) return {to, to_floating(from, width)};
  return {to, node::extend(from.is_floating() ? floating_to_integer(from, *to) : from.node, width,
                           to->is_signed)};
}

NodeRef truth_of(const Scalar& scalar) {
  if (!scalar.is_floating()) return node::is_nonzero(scalar.node);
  return node::compare(ir::Condition::float_not_equal, scalar.node, node::constant(0), scalar.width());
}

}  // namespace weft::lang

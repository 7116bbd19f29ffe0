#include "lang/arrays.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Op;

NodeRef no_element() { return node::missing(trace::ValueStatus::unsupported); }

// A column-major array's type has its last subscript outermost.
std::vector<Dimension> dimensions_in(const trace::Type& array) {
  std::vector<Dimension> dimensions;
  const trace::Type* level = &array;
  for (uint32_t rank = std::max(array.column_major_rank, 1U); rank > 0;
       rank--, level = level->element.get()) {
    dimensions.insert(dimensions.begin(), {node::constant(static_cast<uint64_t>(level->first_index)),
                                           level->is_incomplete ? no_element() : node::constant(level->count),
                                           node::constant(level->element->size)});
  }
  return dimensions;
}

trace::TypeRef innermost_element(trace::TypeRef array, size_t rank) {
  for (; rank > 0; rank--) array = array->element;
  return array;
}

}  // namespace

bool has_own_subscripts(const Value& array_or_pointer) {
  const trace::Type& type = *array_or_pointer.type;
  return !array_or_pointer.dimensions.empty() || type.first_index != 0 || type.column_major_rank != 0;
}

Value subscript(const Value& array_or_pointer, const NodeRef& index) {
  const trace::TypeRef& type = array_or_pointer.type;
  const bool is_pointer = type->kind == trace::TypeKind::pointer;
  std::vector<Dimension> dimensions =
      array_or_pointer.dimensions.empty() ? dimensions_in(*type) : array_or_pointer.dimensions;
  const Dimension dimension = dimensions.front();
  dimensions.erase(dimensions.begin());
  const trace::TypeRef inner = is_pointer ? pointee_of(*type) : type->element;
  const trace::TypeRef element = innermost_element(inner, dimensions.size());

  const NodeRef position = node::binary(Op::subtract, index, dimension.first_index);
  const NodeRef first = is_pointer ? read_bits(array_or_pointer, 0, 64) : address_of(array_or_pointer);
  if (!first) {
    // It is in registers.
    if (!dimensions.empty() || !position->is_constant() || position->value >= type->count)
      return computed_value(element, no_element());
    return value_within(array_or_pointer, position->value * element->size * 8, element);
  }
  NodeRef address = first;
  if (!position->is_constant(0))
    address = node::binary(Op::add, first, node::binary(Op::multiply, position, dimension.byte_stride));
  // Who counts from 0 by habit must not get what lies before the array.
  if (!dimension.first_index->is_constant(0)) {
    const NodeRef count = dimension.count->is_missing() ? node::constant(INT64_MAX) : dimension.count;
    address = node::select(node::compare(Condition::less_unsigned, position, count), address, no_element());
  }
  Value result = value_in_memory(
      dimensions.empty() ? element : trace::unsized_array_of(element, dimensions.size(), inner->first_index),
      address);
  result.dimensions = std::move(dimensions);
  return result;
}

NodeRef dynamic_size_of(const Value& array) {
  if (array.dimensions.size() != 1) return no_element();
  const Dimension& dimension = array.dimensions.front();
  const NodeRef size = node::constant(array.type->element->size);
  return node::select(node::compare(Condition::equal, dimension.byte_stride, size),
                      node::binary(Op::multiply, dimension.count, size), no_element());
}

}  // namespace weft::lang

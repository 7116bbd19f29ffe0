#include "lang/texts.h"

#include <algorithm>

#include "lang/arrays.h"
#include "lang/library/shapes.h"
#include "lang/limits.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Op;
using trace::TypeKind;

bool is_character_array(const trace::Type& type) {
  return type.kind == TypeKind::array && type.element && type.element->kind == TypeKind::character;
}

// The low bit of the first byte tells the forms apart. The long one is capacity, length and pointer; the
// short one has its length in the rest of that byte, and its text after it.
Text libcxx_text(const Value& value) {
  const NodeRef first_byte = read_bits(value, 0, 8);
  const NodeRef is_long = node::binary(Op::bit_and, first_byte, 1);
  const NodeRef object = address_of(value);
  const NodeRef inside =
      object ? node::binary(Op::add, object, 1) : node::missing(trace::ValueStatus::unsupported);
  return {
      node::select(is_long, read_bits(value, 128, 64), inside),
      node::select(is_long, read_bits(value, 64, 64), node::binary(Op::shift_right_unsigned, first_byte, 1)),
      true};
}

NodeRef equals_in_parts(const Value& array, const std::string& literal) {
  if (literal.size() > array.type->count) return node::constant(0);
  const size_t compared = std::min<size_t>(literal.size() + 1, array.type->count);
  const std::vector<Part> expected = constant_parts({literal.c_str(), compared});
  NodeRef equal = node::constant(1);
  for (size_t chunk = expected.size(); chunk-- > 0;) {
    const NodeRef found = read_bits(array, 64 * chunk, static_cast<unsigned>(expected[chunk].bit_size));
    equal =
        node::select(node::compare(Condition::equal, found, expected[chunk].node), equal, node::constant(0));
  }
  return equal;
}

NodeRef padded_chunk(const Value& array, uint64_t offset) {
  if (offset >= array.type->size) return node::constant(0);
  return read_bits(array, 8 * offset,
                   static_cast<unsigned>(8 * std::min<uint64_t>(array.type->size - offset, 8)));
}

}  // namespace

std::optional<Text> text_of(const Value& value) {
  const trace::Type& type = *value.type;
  if (type.text == trace::Type::Text::libcxx_string) return libcxx_text(value);
  if (type.text == trace::Type::Text::pointer_then_length)
    return Text{read_bits(value, 0, 64), read_bits(value, 64, 64), true};
  if (type.kind == TypeKind::pointer && pointee_of(type)->kind == TypeKind::character)
    return Text{read_bits(value, 0, 64), value.str_length};
  if (type.kind == TypeKind::structure) {
    const library::Shape shape = library::shape_of(value);
    return std::holds_alternative<Text>(shape) ? std::optional(std::get<Text>(shape)) : std::nullopt;
  }
  NodeRef address = is_character_array(type) ? address_of(value) : nullptr;
  if (!address) return std::nullopt;
  // Only C's strings end at a NUL, and only C counts from 0.
  const bool has_exact_length = type.first_index != 0;
  if (!value.dimensions.empty()) {
    const NodeRef size = dynamic_size_of(value);
    return Text{std::move(address), size->is_missing() && !has_exact_length ? nullptr : size,
                has_exact_length};
  }
  if (has_exact_length) return Text{std::move(address), node::constant(type.count), true};
  // An array of one or none at the end of a struct is how C spells one of any length.
  return Text{std::move(address), type.count > 1 ? node::constant(type.count) : nullptr};
}

Value literal_value(const std::string& text) {
  return {.type = trace::array_of(trace::char_type(), text.size() + 1),
          .parts = constant_parts({text.c_str(), text.size() + 1}),
          .literal = text};
}

std::optional<Value> choose_literal(const NodeRef& condition, const Value& if_true, const Value& if_false) {
  for (const Value* choice : {&if_true, &if_false})
    if (!is_character_array(*choice->type) || address_of(*choice) || choice->type->size > kMaxProbeLength)
      return std::nullopt;
  Value chosen{.type = if_true.type->size > if_false.type->size ? if_true.type : if_false.type};
  for (uint64_t offset = 0; offset < chosen.type->size; offset += 8)
    chosen.parts.push_back(
        {64, node::select(condition, padded_chunk(if_true, offset), padded_chunk(if_false, offset))});
  return chosen;
}

Result<Value> str_value(const Value& pointer, const std::optional<Scalar>& length) {
  static const trace::TypeRef type = trace::pointer_to(trace::char_type());
  const std::optional<Text> object =
      pointer.type->kind == TypeKind::structure ? text_of(pointer) : std::nullopt;
  const Scalar address = object ? Scalar{type, object->address} : WEFT_TRY(to_scalar(pointer));
  if (address.is_floating() || (length && !length->is_integer())) {
    const trace::TypeRef& wrong = address.is_floating() ? address.type : length->type;
    return error("probe.bad_operand", {{"operator", "str"}, {"type", wrong->name}});
  }
  Value text = computed_value(type, address.node);
  text.is_str = true;
  if (object) text.str_length = object->length;
  if (!length) return text;
  NodeRef bound = length->node;
  if (length->type->is_signed && bound->unsigned_bits == 64)
    bound = node::select(node::compare(Condition::less_signed, bound, node::constant(0)), node::constant(0),
                         bound);
  if (object)
    bound =
        node::select(node::compare(Condition::less_unsigned, bound, object->length), bound, object->length);
  text.str_length = bound;
  return text;
}

bool compares_as_text(const Value& value) {
  return value.literal || value.is_str || (value.type->kind == TypeKind::structure && text_of(value));
}

Result<NodeRef> texts_equal(const Value& left, const Value& right) {
  if (left.literal && !right.literal) return texts_equal(right, left);
  if (!right.literal || right.literal->find('\0') != std::string::npos)
    return error("probe.bad_string_comparison");
  const std::string& literal = *right.literal;
  const std::optional<Text> text = text_of(left);
  if (!text && is_character_array(*left.type)) return equals_in_parts(left, literal);
  if (!text) return error("probe.not_a_string", {{"type", left.type->name}});
  if (!text->exact_length) return node::string_equals(text->address, text->length, literal);
  const NodeRef length = node::constant(literal.size());
  const NodeRef same_bytes =
      literal.empty() ? node::constant(1) : node::string_equals(text->address, length, literal);
  return node::select(node::compare(Condition::equal, text->length, length), same_bytes, node::constant(0));
}

}  // namespace weft::lang

#include "lang/library/shapes.h"

#include <algorithm>

#include "base/text.h"
#include "lang/library/object.h"

namespace weft::lang::library {
namespace {

using ir::Op;

bool is_named(const Description& description, std::string_view name) {
  return std::ranges::any_of(split(description.names, ","), [&](std::string_view known) {
    return known.ends_with('*') ? name.starts_with(known.substr(0, known.size() - 1)) : name == known;
  });
}

// Whether the enum holds that variant.
NodeRef holds_variant(const Value& value, const trace::Member& variant) {
  const trace::Member* tag = trace::tag_of(*value.type);
  if (tag == nullptr) return node::constant(1);
  // A tag of 16 bytes has its value in the low half.
  const trace::TypeRef& type = tag->type->size > 8 ? long_type() : tag->type;
  const NodeRef bits = read_scalar(value_within(value, tag->bit_offset, type));
  const auto has_value = [&](const trace::Enumerator& chosen) {
    return node::compare(ir::Condition::equal, bits, node::constant(static_cast<uint64_t>(chosen.value)));
  };
  if (const trace::Enumerator* own = trace::tag_value_of(*value.type, variant)) return has_value(*own);
  if (tag->type->size > 8) return node::missing(trace::ValueStatus::unsupported);
  NodeRef is_other = node::constant(0);
  for (const trace::Enumerator& other : value.type->enumerators)
    is_other = node::binary(Op::bit_or, is_other, has_value(other));
  return node::is_zero(is_other);
}

Choice variants_of(const Value& value) {
  Choice choice{Choice::Kind::rust_enum};
  for (const trace::Member& variant : value.type->members) {
    if (&variant != trace::tag_of(*value.type))
      choice.alternatives.push_back({variant.name, holds_variant(value, variant),
                                     value_within(value, variant.bit_offset, variant.type)});
  }
  return choice;
}

}  // namespace

Shape shape_of(const Value& value) {
  if (value.slice) return *value.slice;
  if (value.type->kind == trace::TypeKind::variant) return variants_of(value);
  if (value.type->class_name.empty() || value.type->text != trace::Type::Text::none) return {};
  const std::string name = template_name(*value.type);
  for (const std::span<const Description> library : {cpp_descriptions(), rust_descriptions()}) {
    for (const Description& description : library) {
      if (!is_named(description, name)) continue;
      const Object object(value);
      Shape shape = description.describe(object);
      if (!object.matches()) continue;
      // Its elements may have been freed since.
      if (auto* container = std::get_if<Container>(&shape);
          container != nullptr && value.is_recalled && !container->is_view) {
        container->size = container->first = node::missing(trace::ValueStatus::unsupported);
        container->find = nullptr;
      }
      return shape;
    }
  }
  return {};
}

Value plain(Value value) {
  if (value.type->kind != trace::TypeKind::structure && value.type->kind != trace::TypeKind::union_type)
    return value;
  Shape shape = shape_of(value);
  auto* stand_in = std::get_if<StandIn>(&shape);
  return stand_in != nullptr ? plain(std::move(stand_in->value)) : value;
}

}  // namespace weft::lang::library

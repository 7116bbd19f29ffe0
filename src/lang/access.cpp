#include "lang/access.h"

#include "base/names.h"
#include "lang/arrays.h"
#include "trace/member_lookup.h"

namespace weft::lang {
namespace {

using ir::Op;
using trace::FoundMember;
using trace::Member;
using trace::TypeKind;
using Path = std::vector<const Member*>;

constexpr size_t kMembersListed = 12;

Value virtual_base_of(const Value& object, const Member& base) {
  const NodeRef address = address_of(object);
  if (!address) return computed_value(base.type, node::missing(trace::ValueStatus::unsupported));
  const NodeRef slot = node::binary(Op::subtract, node::load(address, 8), base.virtual_base_slot);
  return value_in_memory(base.type, node::binary(Op::add, address, node::load(slot, 8)));
}

Value follow_path(Value value, const Path& path) {
  for (const Member* member : path) {
    value = member->virtual_base_slot != 0 ? virtual_base_of(value, *member)
                                           : value_within(value, member->bit_offset, member->type);
    value.bit_field_size = member->bit_size;
  }
  return value;
}

Error no_such_member(const trace::Type& type, std::string_view name) {
  NearestNames nearest(name);
  std::vector<std::string> members;
  for (const std::string& member : trace::member_names(type)) {
    nearest.consider(member);
    if (members.size() <= kMembersListed) members.push_back(members.size() < kMembersListed ? member : "...");
  }
  if (!nearest.names().empty()) members.clear();
  return error("probe.no_such_member",
               {{"type", type.name}, {"member", name}, {"nearest", nearest.names()}, {"members", members}});
}

// An array in registers has no address to index from.
Result<Value> element_in_parts(const Value& array, const Scalar& index) {
  if (!index.node->is_constant()) return error("probe.no_address");
  const trace::TypeRef& element = array.type->element;
  if (index.node->value >= array.type->count)
    return computed_value(element, node::missing(trace::ValueStatus::unreadable));
  return value_within(array, index.node->value * element->size * 8, element);
}

// Through a pointer that is optimised out, to the variable that it would point into.
Value element_of_target(const Value& target, const trace::TypeRef& element, const NodeRef& index) {
  const NodeRef distance = node::binary(Op::multiply, index, element->size);
  if (const NodeRef start = address_of(Value{.type = target.type, .parts = target.parts});
      start && !start->is_missing())
    return value_in_memory(
        element, node::binary(Op::add, node::binary(Op::add, start, target.bit_offset / 8), distance));
  const uint64_t offset = target.bit_offset / 8 + distance->value;
  if (!distance->is_constant() || offset > target.type->size || element->size > target.type->size - offset)
    return computed_value(element, node::missing(trace::ValueStatus::optimised_out));
  return value_within(target, 8 * distance->value, element);
}

// What is inside a value that weft does not understand is not understood either.
Value unsupported_part_of(const Value& whole) {
  return computed_value(whole.type, node::missing(trace::ValueStatus::unsupported));
}

}  // namespace

bool has_members(const trace::Type& type) {
  return type.kind == TypeKind::structure || type.kind == TypeKind::union_type;
}

Value follow_reference(Value value) {
  if (value.type->kind != TypeKind::reference) return value;
  if (const Value* target = target_of(value))
    return element_of_target(*target, pointee_of(*value.type), node::constant(0));
  return value_in_memory(pointee_of(*value.type), read_bits(value, 0, 64));
}

Result<Value> dereference(const Value& pointer) {
  return element_of(pointer, {int_type(), node::constant(0)});
}

Result<Value> element_of(const Value& array_or_pointer, const Scalar& index) {
  const trace::Type& type = *array_or_pointer.type;
  if (type.kind == TypeKind::unsupported) return unsupported_part_of(array_or_pointer);
  const bool is_array = type.kind == TypeKind::array && type.element;
  if (!is_array && type.kind != TypeKind::pointer) return error("probe.not_a_pointer", {{"type", type.name}});
  if (!index.is_integer())
    return error("probe.bad_operands",
                 {{"operator", "[]"}, {"left", type.name}, {"right", index.type->name}});
  if (has_own_subscripts(array_or_pointer)) return subscript(array_or_pointer, index.node);
  if (is_array && !address_of(array_or_pointer)) return element_in_parts(array_or_pointer, index);
  const trace::TypeRef element = is_array ? type.element : pointee_of(type);
  if (element->kind == TypeKind::void_type || (element->is_incomplete && !index.node->is_constant(0)))
    return error("probe.incomplete_type", {{"type", element->name}});
  if (const Value* target = is_array ? nullptr : target_of(array_or_pointer))
    return element_of_target(*target, element, index.node);
  const NodeRef first = is_array ? address_of(array_or_pointer) : read_bits(array_or_pointer, 0, 64);
  return value_in_memory(element,
                         node::binary(Op::add, first, node::binary(Op::multiply, index.node, element->size)));
}

Result<Value> member_of(const Value& object, std::string_view name) {
  const trace::Type& type = *object.type;
  if (type.kind == TypeKind::unsupported) return unsupported_part_of(object);
  if (!has_members(type)) return error("probe.not_a_struct", {{"type", type.name}});
  if (type.is_incomplete) return error("probe.incomplete_type", {{"type", type.name}});
  std::vector<FoundMember> found = trace::find_member(type, name);
  if (found.empty()) found = trace::find_base(type, name);
  if (found.size() > 1) return trace::ambiguous_member(type, name, found);
  if (!found.empty() && !found[0].static_name.empty())
    return error("probe.static_member", {{"member", name}, {"name", found[0].static_name}});
  if (!found.empty()) return follow_reference(follow_path(object, found[0].path));
  if (const size_t split = name.rfind("::"); split != std::string_view::npos) {
    const std::string_view owner = name.substr(0, split);
    found = trace::find_base(type, owner);
    if (found.size() > 1) return trace::ambiguous_member(type, name.substr(split + 2), found);
    if (!found.empty() || trace::names_class(owner, type.name))
      return member_of(found.empty() ? object : follow_path(object, found[0].path), name.substr(split + 2));
  }
  return no_such_member(type, name);
}

NodeRef move_between_classes(const NodeRef& address, const trace::TypeRef& from, const trace::TypeRef& to) {
  if (!has_members(*from) || !has_members(*to)) return address;
  const std::vector<FoundMember> upwards = trace::find_base(*from, to->name);
  const std::vector<FoundMember> downwards = trace::find_base(*to, from->name);
  // The class has that base twice.
  if (upwards.size() > 1 || downwards.size() > 1) return node::missing(trace::ValueStatus::unsupported);
  NodeRef moved =
      upwards.empty() ? address : address_of(follow_path(value_in_memory(from, address), upwards[0].path));
  if (!downwards.empty()) {
    const NodeRef offset = address_of(follow_path(value_in_memory(to, node::constant(0)), downwards[0].path));
    // The way down from a virtual base depends on the object's whole type.
    moved = offset && offset->is_constant() ? node::binary(Op::subtract, address, offset) : nullptr;
  }
  if (!moved) return node::missing(trace::ValueStatus::unsupported);
  return moved == address ? address : node::select(address, moved, node::constant(0));
}

}  // namespace weft::lang

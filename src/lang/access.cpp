#include "lang/access.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/names.h"

namespace weft::lang {
namespace {

using ir::Op;
using trace::Member;
using trace::TypeKind;
using Path = std::vector<const Member*>;
using Predicate = std::function<bool(const Member&)>;

constexpr size_t kMaxClassDepth = 64;
constexpr size_t kMembersListed = 12;

// Looks at a type's own members, then inside its anonymous members, then inside its bases.
bool search(const trace::Type& type, const Predicate& matches, Path& path,
            std::set<const trace::Type*>& seen) {
  if (path.size() == kMaxClassDepth || !seen.insert(&type).second) return false;
  for (const Member& member : type.members) {
    if (!member.type || !matches(member)) continue;
    path.push_back(&member);
    return true;
  }
  for (const bool in_bases : {false, true}) {
    for (const Member& member : type.members) {
      if (!member.type || (in_bases ? !member.is_base : !member.name.empty())) continue;
      path.push_back(&member);
      if (search(*member.type, matches, path, seen)) return true;
      path.pop_back();
    }
  }
  return false;
}

// Empty if nothing matches.
Path find_path(const trace::Type& type, const Predicate& matches) {
  Path path;
  std::set<const trace::Type*> seen;
  search(type, matches, path, seen);
  return path;
}

std::string_view class_name(std::string_view name) {
  for (const std::string_view prefix : {"const ", "volatile ", "struct ", "class "})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  return name;
}

// `wanted` may leave out namespaces.
bool names_class(std::string_view wanted, std::string_view full) {
  wanted = class_name(wanted);
  full = class_name(full);
  return full == wanted ||
         (full.ends_with(wanted) && full.substr(0, full.size() - wanted.size()).ends_with("::"));
}

Path find_base(const trace::Type& type, std::string_view name) {
  return find_path(type, [&](const Member& member) {
    return member.is_base && (names_class(name, member.name) || names_class(name, member.type->name));
  });
}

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
  find_path(type, [&](const Member& member) {
    if (member.is_base || member.name.empty()) return false;
    nearest.consider(member.name);
    if (members.size() <= kMembersListed)
      members.push_back(members.size() < kMembersListed ? member.name : "...");
    return false;
  });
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

}  // namespace

bool has_members(const trace::Type& type) {
  return type.kind == TypeKind::structure || type.kind == TypeKind::union_type;
}

Value follow_reference(Value value) {
  if (value.type->kind != TypeKind::reference) return value;
  return value_in_memory(pointee_of(*value.type), read_bits(value, 0, 64));
}

Result<Value> dereference(const Value& pointer) {
  return element_of(pointer, {int_type(), node::constant(0)});
}

Result<Value> element_of(const Value& array_or_pointer, const Scalar& index) {
  const trace::Type& type = *array_or_pointer.type;
  const bool is_array = type.kind == TypeKind::array && type.element;
  if (!is_array && type.kind != TypeKind::pointer) return error("probe.not_a_pointer", {{"type", type.name}});
  if (!index.is_integer())
    return error("probe.bad_operands",
                 {{"operator", "[]"}, {"left", type.name}, {"right", index.type->name}});
  if (is_array && !address_of(array_or_pointer)) return element_in_parts(array_or_pointer, index);
  const trace::TypeRef element = is_array ? type.element : pointee_of(type);
  if (element->kind == TypeKind::void_type || (element->is_incomplete && !index.node->is_constant(0)))
    return error("probe.incomplete_type", {{"type", element->name}});
  const NodeRef first = is_array ? address_of(array_or_pointer) : read_bits(array_or_pointer, 0, 64);
  return value_in_memory(element,
                         node::binary(Op::add, first, node::binary(Op::multiply, index.node, element->size)));
}

Result<Value> member_of(const Value& object, std::string_view name) {
  const trace::Type& type = *object.type;
  if (!has_members(type)) return error("probe.not_a_struct", {{"type", type.name}});
  if (type.is_incomplete) return error("probe.incomplete_type", {{"type", type.name}});
  Path path = find_path(type, [&](const Member& member) { return !member.is_base && member.name == name; });
  if (path.empty()) path = find_base(type, name);
  if (!path.empty()) return follow_reference(follow_path(object, path));
  if (const size_t split = name.rfind("::"); split != std::string_view::npos) {
    path = find_base(type, name.substr(0, split));
    if (!path.empty() || names_class(name.substr(0, split), type.name))
      return member_of(follow_path(object, path), name.substr(split + 2));
  }
  return no_such_member(type, name);
}

NodeRef move_between_classes(const NodeRef& address, const trace::TypeRef& from, const trace::TypeRef& to) {
  if (!has_members(*from) || !has_members(*to)) return address;
  NodeRef moved = address_of(follow_path(value_in_memory(from, address), find_base(*from, to->name)));
  const Path downwards = find_base(*to, from->name);
  if (!downwards.empty()) {
    const NodeRef offset = address_of(follow_path(value_in_memory(to, node::constant(0)), downwards));
    // The way down from a virtual base depends on the object's whole type.
    moved = offset && offset->is_constant() ? node::binary(Op::subtract, address, offset) : nullptr;
  }
  if (!moved) return node::missing(trace::ValueStatus::unsupported);
  return moved == address ? address : node::select(address, moved, node::constant(0));
}

}  // namespace weft::lang

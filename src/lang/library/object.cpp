#include "lang/library/object.h"

#include <algorithm>
#include <deque>

#include "base/text.h"

namespace weft::lang::library {
namespace {

using trace::TypeKind;

constexpr size_t kMostMembersSearched = 512;

Value substitute() { return computed_value(long_type(), node::missing(trace::ValueStatus::unsupported)); }

// The members of a base class or an anonymous member are as near as the object's own.
std::optional<Value> nearest_member(const Value& object, std::string_view name) {
  std::deque<Value> waiting = {object};
  for (size_t searched = 0; !waiting.empty() && searched < kMostMembersSearched; searched++) {
    const Value owner = std::move(waiting.front());
    waiting.pop_front();
    std::vector<Value> inherited;
    for (const trace::Member& member : owner.type->members) {
      if (member.virtual_base_slot != 0) continue;
      Value value = value_within(owner, member.bit_offset, member.type);
      value.bit_field_size = member.bit_size;
      if (member.name == name) return value;
      if (member.is_base || member.name.empty()) {
        inherited.push_back(std::move(value));
      } else {
        waiting.push_back(std::move(value));
      }
    }
    waiting.insert(waiting.begin(), inherited.begin(), inherited.end());
  }
  return std::nullopt;
}

}  // namespace

Object Object::part(Value value) const {
  Object other = *this;
  other.value_ = std::move(value);
  return other;
}

std::optional<Value> Object::find(std::string_view paths) const {
  for (const std::string_view path : split(paths, "|")) {
    std::optional<Value> found = value_;
    for (const std::string_view name : split(path, "."))
      if (found) found = nearest_member(*found, name);
    if (found) return found;
  }
  return std::nullopt;
}

Object Object::operator[](std::string_view paths) const {
  std::optional<Value> found = find(paths);
  require(found && found->type->kind != TypeKind::unsupported);
  return part(found ? std::move(*found) : substitute());
}

Object Object::core() const {
  const auto takes_room = [](const trace::Member& member) { return member.type->size != 0; };
  const std::vector<trace::Member>& members = type()->members;
  if (type()->kind != TypeKind::structure || std::ranges::count_if(members, takes_room) != 1) return *this;
  const trace::Member& only = *std::ranges::find_if(members, takes_room);
  return part(value_within(value_, only.bit_offset, only.type)).core();
}

trace::TypeRef Object::complete(const trace::TypeRef& type) const {
  const bool is_complete = type && !type->is_incomplete && type->kind != TypeKind::void_type;
  require(is_complete);
  return is_complete ? type : long_type();
}

Object Object::target() const {
  return part(value_in_memory(complete(pointee_of(*core().type())), node::constant(0)));
}

NodeRef Object::number() const {
  const Value inner = core().value();
  require(is_computable(*inner.type));
  return read_scalar(is_computable(*inner.type) ? inner : substitute());
}

NodeRef Object::address() const {
  const NodeRef place = address_of(value_);
  return place ? place : node::missing(trace::ValueStatus::unsupported);
}

trace::TypeRef Object::declared_argument(size_t position) const {
  const trace::TypeRef found = type()->template_argument ? type()->template_argument(position) : nullptr;
  return found ? found : complete(nullptr);
}

std::string Object::argument_text(size_t position) const {
  const std::string name = without_inline_namespaces(type()->class_name);
  std::string text;
  size_t depth = 0;
  for (const char letter : name) {
    if ((letter == '>' || letter == ')') && depth > 0) depth--;
    if (letter == ',' && depth == 1) {
      position--;
    } else if (depth > 0 && position == 0 && (letter != ' ' || !text.empty())) {
      text += letter;
    }
    if (letter == '<' || letter == '(') depth++;
  }
  return text;
}

std::string without_inline_namespaces(std::string name) {
  for (const std::string_view scope : {"::__1", "::__2", "::__ndk1", "::__cxx11", "::__fs"}) {
    const std::string whole = std::string(scope) + "::";
    for (size_t place = 0; (place = name.find(whole, place)) != std::string::npos;)
      name.erase(place, scope.size());
  }
  return name;
}

// A class inside a template, such as std::vector<int>::iterator, is not that template.
std::string template_name(const trace::Type& type) {
  const std::string& name = type.class_name;
  const size_t open = name.find('<');
  size_t depth = 0;
  for (size_t place = open; place < name.size() && name.starts_with("std::"); place++) {
    if (name[place] == '<') depth++;
    if (name[place] == '>' && name[place - 1] != '-' && --depth == 0 && place + 1 != name.size()) return "";
  }
  return without_inline_namespaces(name.substr(0, open));
}

// Debug information does not say that a struct is packed, but its offsets and its size show it.
uint64_t alignment_of(const trace::Type& type) {
  if (type.element) return std::max(type.stated_alignment, alignment_of(*type.element));
  if (type.text != trace::Type::Text::none) return sizeof(void*);
  if (type.kind != TypeKind::structure && type.kind != TypeKind::union_type)
    return std::max<uint64_t>(type.size, 1);
  uint64_t natural = 1;
  uint64_t most = std::max<uint64_t>(type.size & -type.size, 1);
  for (const trace::Member& member : type.members) {
    const uint64_t own = alignment_of(*member.type);
    const uint64_t offset = member.bit_size == 0 ? member.bit_offset / 8 : 0;
    natural = std::max(natural, own);
    if (offset % own != 0) most = std::min(most, offset & -offset);
  }
  return std::max(type.stated_alignment, std::min(natural, most));
}

}  // namespace weft::lang::library

// From a value to what it holds or points to. The errors do not yet say where they are.
#pragma once

#include <string_view>

#include "lang/conversions.h"

namespace weft::lang {

bool has_members(const trace::Type& type);

// A reference stands for what it refers to.
Value follow_reference(Value value);
Result<Value> dereference(const Value& pointer);
Result<Value> element_of(const Value& array_or_pointer, const Scalar& index);
// Also looks in anonymous members and base classes. `name` may be qualified by a base class.
Result<Value> member_of(const Value& object, std::string_view name);

// A pointer cast between a class and its base moves the address. Any other leaves it.
NodeRef move_between_classes(const NodeRef& address, const trace::TypeRef& from, const trace::TypeRef& to);

}  // namespace weft::lang

// What an expression can do with a library's object. The errors do not yet say where they are.
#pragma once

#include <span>

#include "lang/library/shapes.h"

namespace weft::lang::library {

// Follows stand-ins and Rust's references, as its compiler does before a member or a method.
Value behind_references(const Value& value);

// These give nothing for a value that is no library's object.
std::optional<Result<Value>> subscript_of(const Value& object, const Value& index);
// What an optional holds.
std::optional<Value> content_of(const Value& object);

// A member as the type has it, or else a tuple's part, a variant's alternative, or a member of what it wraps.
Result<Value> named_part_of(const Value& object, const std::string& name);
Result<Value> slice_of(const Value& object, const Scalar& begin, const Scalar& end);
// `object is name`.
Result<Value> is_variant(const Value& object, const std::string& name);

bool is_method(std::string_view name);
// No code of the target runs: the answer comes from the object's shape.
Result<Value> apply_method(const Value& object, const std::string& name, std::span<const Value> arguments);

}  // namespace weft::lang::library

// C's scalar types and the conversions between them.
#pragma once

#include <string>
#include <vector>

#include "error/result.h"
#include "lang/value.h"

namespace weft::lang {

// A number or a pointer. An integer's node is extended as its type says; a float's bits are zero-extended.
struct Scalar {
  trace::TypeRef type;
  NodeRef node;

  [[nodiscard]] bool is_floating() const { return type->kind == trace::TypeKind::floating; }
  [[nodiscard]] bool is_pointer() const {
    return type->kind == trace::TypeKind::pointer || type->kind == trace::TypeKind::code_address;
  }
  [[nodiscard]] bool is_integer() const { return !is_floating() && !is_pointer(); }
  [[nodiscard]] unsigned width() const { return static_cast<unsigned>(type->size); }
  [[nodiscard]] Value value() const { return computed_value(type, node); }
};

const trace::TypeRef& int_type();
const trace::TypeRef& long_type();
const trace::TypeRef& unsigned_long_type();
const trace::TypeRef& double_type();
// size_t, uint32_t and the like, which need no debug information. Null for other names.
trace::TypeRef standard_type(std::string_view name);
std::vector<std::string> standard_type_names();

// Never null: void if it is not known.
trace::TypeRef pointee_of(const trace::Type& pointer);
// A number or a pointer that fits a register.
bool is_computable(const trace::Type& type);

// Reads a computable value.
NodeRef read_scalar(const Value& value);
// An array or a function gives its address, and a narrow bit-field an int.
Result<Scalar> to_scalar(const Value& value);
Scalar promote(Scalar scalar);
// The usual arithmetic conversions.
trace::TypeRef common_type(const Scalar& left, const Scalar& right);
// `to` is computable.
Scalar convert(const Scalar& from, const trace::TypeRef& to);
// 0 or 1.
NodeRef truth_of(const Scalar& scalar);

}  // namespace weft::lang

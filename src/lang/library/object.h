// How a description of a library's type looks at an object's members.
#pragma once

#include <span>
#include <string_view>

#include "lang/library/shapes.h"

namespace weft::lang::library {

// What is asked for and not there gives a harmless substitute, and the whole description then does not match.
class Object {
 public:
  explicit Object(Value value) : value_(std::move(value)) {}

  // `a.b|c` is the member b of the member a, or else c. Each name means the nearest such member at any depth.
  [[nodiscard]] Object operator[](std::string_view paths) const;
  [[nodiscard]] bool has(std::string_view paths) const { return find(paths).has_value(); }
  // Through structs that only wrap one member.
  [[nodiscard]] Object core() const;
  // What the core points to, as if at address 0.
  [[nodiscard]] Object target() const;

  [[nodiscard]] const Value& value() const { return value_; }
  [[nodiscard]] const trace::TypeRef& type() const { return value_.type; }
  [[nodiscard]] NodeRef number() const;  // of the core
  [[nodiscard]] NodeRef address() const;
  [[nodiscard]] trace::TypeRef pointee() const { return target().type(); }
  // Of a member of a target().
  [[nodiscard]] uint64_t offset() const { return value_.bit_offset / 8; }

  [[nodiscard]] trace::TypeRef argument(size_t position) const {
    return complete(declared_argument(position));
  }
  // Clang only declares a class that the program never constructs.
  [[nodiscard]] trace::TypeRef declared_argument(size_t position) const;
  // As it is written in the type's name; empty past the last.
  [[nodiscard]] std::string argument_text(size_t position) const;

  void require(bool condition) const { *matches_ &= condition; }
  [[nodiscard]] bool matches() const { return *matches_; }
  // Another part of the same object.
  [[nodiscard]] Object part(Value value) const;

 private:
  [[nodiscard]] std::optional<Value> find(std::string_view paths) const;
  [[nodiscard]] trace::TypeRef complete(const trace::TypeRef& type) const;

  Value value_;
  std::shared_ptr<bool> matches_ = std::make_shared<bool>(true);
};

struct Description {
  // Separated by commas; without template arguments and inline namespaces. A `*` at the end stands for any
  // rest.
  std::string_view names;
  Shape (*describe)(const Object&);
};

std::span<const Description> cpp_descriptions();
std::span<const Description> rust_descriptions();

trace::TypeRef rust_reference_to(const trace::TypeRef& type);
// Members, methods and subscripts reach through it.
bool is_rust_pointer(const trace::Type& type);

// As the descriptions spell it.
std::string without_inline_namespaces(std::string name);
std::string template_name(const trace::Type& type);
uint64_t alignment_of(const trace::Type& type);

}  // namespace weft::lang::library

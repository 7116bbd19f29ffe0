// The type checker: gives an expression its value at one site.
#pragma once

#include <vector>

#include "lang/availability.h"
#include "lang/callers.h"
#include "lang/site_names.h"

namespace weft::lang {

class Binder {
 public:
  Binder(const Source& source, const SiteNames& names, const VariableNumbers& variables,
         Availability& availability, CodeByFunction& function_code)
      : source_(source),
        names_(&names),
        variables_(variables),
        availability_(availability),
        function_code_(function_code) {}

  Result<Value> bind(const Expression& expression);
  Result<Scalar> bind_scalar(const Expression& expression);
  // The reads of `set` variables since the last call.
  std::vector<NodeRef> take_variable_reads() { return std::exchange(variable_reads_, {}); }

 private:
  template <typename T>
  Result<T> at(Span span, Result<T> result) const {
    if (!result) return source_.blame(span, result.error());
    return result;
  }

  // Leaves a library's object as it is, where bind() gives what it stands for.
  Result<Value> bind_object(const Expression& expression);
  // Also lets a variable without a type through.
  Result<Value> bind_untyped(const Expression& expression);
  // Takes a variable without a type to have this one.
  Result<Value> bind_as(const Expression& expression, const trace::TypeRef& type);
  [[nodiscard]] Error no_type(const Expression& name, const Value& value) const;
  Result<Value> dispatch(const Expression& expression);
  Result<Value> name(const Expression& expression);
  Result<Value> dollar(const Expression& expression);
  Result<Value> at_entry(const Expression& expression);
  Result<Value> unary(const Expression& expression);
  Result<Value> binary(const Expression& expression);
  NodeRef caller_test(const Expression& name);
  Result<Value> conditional(const Expression& expression);
  Result<Value> member(const Expression& expression);
  Result<Value> index(const Expression& expression);
  Result<Value> slice(const Expression& expression);
  Result<Value> call(const Expression& expression);
  Result<Value> cast(const Expression& expression);
  Result<Value> size_of(const Expression& expression);
  Result<Value> str(const Expression& expression);

  const Source& source_;
  const SiteNames* names_;
  const VariableNumbers& variables_;
  Availability& availability_;
  CodeByFunction& function_code_;
  std::vector<NodeRef> variable_reads_;
  bool is_evaluated_ = true;  // false inside sizeof
};

}  // namespace weft::lang

// The type checker: gives an expression its value at one site.
#pragma once

#include <vector>

#include "lang/availability.h"
#include "lang/callers.h"
#include "lang/site_names.h"
#include "lang/variables.h"

namespace weft::lang {

class Binder {
 public:
  Binder(const Source& source, const SiteNames& names, Variables& variables, Availability& availability,
         CodeByFunction& function_code)
      : source_(source),
        names_(&names),
        variables_(variables),
        availability_(availability),
        function_code_(function_code) {}

  Result<Value> bind(const Expression& expression);
  Result<Scalar> bind_scalar(const Expression& expression);
  // Also lets a variable without a type through.
  Result<Value> bind_untyped(const Expression& expression);
  Result<MapEntry> bind_entry(Variable& variable, std::span<const Expression> keys);

  // Binds the expression and passes its value through `use`.
  template <typename Use>
  auto bound(const Expression& expression, Use use) -> decltype(use(Value{})) {
    return at(expression.span, use(WEFT_TRY(bind(expression))));
  }
  // Only what fails at all sites is an error, so each outcome is noted.
  template <typename T>
  const Result<T>& noted(Span span, const Result<T>& result) {
    result ? availability_.note_present({span.begin})
           : availability_.note_absent({span.begin}, result.error());
    return result;
  }

  // What a `set` writes, where its own value reads that.
  struct Target {
    const Variable* variable = nullptr;
    std::string spelling;
    NodeRef is_there = node::cursor();
    NodeRef old = node::cursor();
    bool is_read = false;
  };
  void read_target_as(Target* target) { target_ = target; }
  void set_duration(Value duration) { span_duration_ = std::move(duration); }
  // A variable whose type is not known yet is then an error, and not an integer from now on.
  void refuse_to_guess() { guesses_types_ = false; }
  bool take_has_read_map() { return std::exchange(has_read_map_, false); }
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
  // Takes a variable without a type to have this one.
  Result<Value> bind_as(const Expression& expression, const trace::TypeRef& type);
  [[nodiscard]] Error no_type(const Expression& name, const Value& value) const;
  Result<Value> dispatch(const Expression& expression);
  Result<Value> name(const Expression& expression);
  Result<Value> dollar(const Expression& expression);
  // Null unless the expression is a variable with its keys.
  Variable* map_in(const Expression& expression);
  Result<Value> held_in(Variable& variable, const Expression& expression);
  Result<Value> has(const Expression& expression);
  bool is_target(const Expression& expression);
  Result<Value> within(const Expression& expression);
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
  Variables& variables_;
  Availability& availability_;
  CodeByFunction& function_code_;
  std::vector<NodeRef> variable_reads_;
  Target* target_ = nullptr;
  std::optional<Value> span_duration_;
  bool guesses_types_ = true;
  bool has_read_map_ = false;
  bool is_evaluated_ = true;  // false inside sizeof
};

}  // namespace weft::lang

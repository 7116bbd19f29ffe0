// What names and $names mean at one site. The errors do not yet say where they are.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lang/builtin_names.h"
#include "lang/compiler.h"
#include "lang/conversions.h"
#include "lang/syntax.h"
#include "lang/terms.h"

namespace weft::lang {

struct NamedValue {
  std::string name;
  Value value;
};

class SiteNames {
 public:
  // Errors hold suggestions only if `suggests`.
  SiteNames(const SiteContext& place, bool at_return, bool suggests)
      : place_(place), at_return_(at_return), suggests_(suggests) {}

  [[nodiscard]] Result<Value> variable(const std::string& name) const;
  [[nodiscard]] Error optimised_out(const std::string& name) const;
  [[nodiscard]] Result<trace::TypeRef> type(const TypeName& name) const;
  // Whether a bare name in parentheses is a type.
  [[nodiscard]] bool is_type(const std::string& name) const;
  [[nodiscard]] Result<Value> builtin(BuiltinName name) const;
  // See is_fallback_name().
  [[nodiscard]] Value fallback(std::string_view name) const;
  [[nodiscard]] Result<Value> within(const std::string& function) const;
  // The first word of $stack.
  [[nodiscard]] NodeRef code_word() const;
  // $args, $locals or $regs.
  [[nodiscard]] Result<std::vector<NamedValue>> group(BuiltinName::Kind kind) const;
  [[nodiscard]] std::optional<Value> result() const;

  // Null if the name is a variable's. `code` is that of the functions of that name, if there are any.
  [[nodiscard]] NodeRef called_from(const Expression& name,
                                    const std::optional<std::vector<RuntimeRange>>& code) const;
  [[nodiscard]] const symbols::Scope& scope() const { return *place_.scope; }

  // `@entry` changes nothing here.
  [[nodiscard]] bool is_entry() const;
  // The names at the function's entry, where they are known.
  [[nodiscard]] std::optional<SiteNames> at_entry() const;
  // Keeps a value of at_entry() for this site.
  [[nodiscard]] Value recall(const Value& at_entry) const;
  // NAME@entry or $NAME@entry, where at_entry() is not known.
  [[nodiscard]] Result<Value> entry_value_of(const Expression& name) const;

 private:
  [[nodiscard]] std::string function() const;
  [[nodiscard]] Error no_debug_information() const;
  [[nodiscard]] bool ends_with_call(std::string_view name, const Value& value) const;
  [[nodiscard]] NodeRef return_slot() const;
  [[nodiscard]] NodeRef recall_node(NodeRef at_entry) const;
  [[nodiscard]] Value value_of(const symbols::Variable& variable) const;
  [[nodiscard]] Value argument_value(const symbols::Variable& variable) const;
  [[nodiscard]] Value register_value(BuiltinName name) const;
  [[nodiscard]] std::vector<NamedValue> registers() const;

  SiteContext place_;
  bool at_return_;
  bool suggests_;
  bool is_known_entry_ = false;
};

}  // namespace weft::lang

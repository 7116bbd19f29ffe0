// A scope whose variables a test describes by hand.
#pragma once

#include <algorithm>
#include <map>

#include "base/names.h"
#include "symbols/scope.h"

namespace weft::testing {

using symbols::Piece;
using symbols::Term;
using symbols::TermRef;
using symbols::Variable;
using trace::TypeRef;

inline TermRef term(Term::Kind kind, uint64_t value, std::vector<TermRef> operands = {}) {
  return std::make_shared<const Term>(Term{.kind = kind, .value = value, .operands = std::move(operands)});
}

inline TermRef register_term(Register name) { return term(Term::Kind::reg, static_cast<uint64_t>(name)); }

inline Variable computed(std::string name, const TypeRef& type, TermRef value) {
  return {std::move(name), type, {{Piece::Kind::value, 8 * type->size, std::move(value)}}};
}

inline Variable in_register(std::string name, const TypeRef& type, Register place) {
  return computed(std::move(name), type, register_term(place));
}

inline Variable in_memory(std::string name, const TypeRef& type, uint64_t address) {
  return {
      std::move(name), type, {{Piece::Kind::memory, 8 * type->size, term(Term::Kind::constant, address)}}};
}

inline Variable optimised_out(std::string name, const TypeRef& type) {
  return {std::move(name), type, {{Piece::Kind::optimised_out, 8 * type->size}}};
}

inline TypeRef shared(trace::Type type) { return std::make_shared<const trace::Type>(std::move(type)); }

inline TypeRef struct_type(std::string name, uint64_t size, std::vector<trace::Member> members) {
  return shared({.kind = trace::TypeKind::structure,
                 .name = std::move(name),
                 .size = size,
                 .members = std::move(members)});
}

class FakeScope : public symbols::Scope {
 public:
  std::vector<Variable> parameter_list;
  std::vector<Variable> local_list;
  std::vector<Variable> global_list;
  std::map<std::string, TypeRef, std::less<>> types;
  std::map<std::string, std::vector<RuntimeRange>, std::less<>> functions;
  std::optional<Variable> result;
  bool is_stripped = false;
  mutable size_t suggestion_count = 0;

  [[nodiscard]] bool has_debug_information() const override { return !is_stripped; }

  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name) const override {
    for (const auto* list : {&local_list, &parameter_list, &global_list})
      if (const auto found = std::ranges::find(*list, name, &Variable::name); found != list->end())
        return *found;
    return std::nullopt;
  }

  [[nodiscard]] TypeRef find_type(std::string_view name) const override {
    const auto found = types.find(name);
    return found == types.end() ? nullptr : found->second;
  }

  [[nodiscard]] std::vector<Variable> parameters() const override { return parameter_list; }
  [[nodiscard]] std::vector<Variable> locals() const override { return local_list; }
  [[nodiscard]] std::vector<Variable> arguments() const override { return parameter_list; }

  [[nodiscard]] std::optional<Variable> argument(unsigned index) const override {
    if (index >= kArgumentRegisters.size()) return std::nullopt;
    return in_register("$arg" + std::to_string(index), trace::integer_type(8, true),
                       kArgumentRegisters[index]);
  }

  [[nodiscard]] std::optional<Variable> return_value() const override { return result; }
  [[nodiscard]] std::optional<Variable> errno_variable() const override { return find_variable("errno"); }
  [[nodiscard]] TermRef return_address_slot() const override { return register_term(Register::rsp); }
  [[nodiscard]] std::optional<FileAddress> function_entry() const override { return FileAddress(0x1000); }

  [[nodiscard]] std::optional<std::vector<RuntimeRange>> code_of(std::string_view function) const override {
    const auto found = functions.find(function);
    return found == functions.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::vector<std::string> nearest_variable_names(std::string_view name) const override {
    suggestion_count++;
    NearestNames nearest(name);
    for (const auto* list : {&local_list, &parameter_list, &global_list})
      for (const Variable& variable : *list) nearest.consider(variable.name);
    return nearest.names();
  }

  [[nodiscard]] std::vector<uint32_t> nearest_lines_with(std::string_view /*variable*/) const override {
    return {41, 44};
  }
};

}  // namespace weft::testing

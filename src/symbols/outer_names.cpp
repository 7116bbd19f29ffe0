#include "symbols/outer_names.h"

#include <algorithm>

#include "symbols/dwarf/type_reader.h"
#include "symbols/module_state.h"
#include "symbols/variables.h"
#include "trace/member_lookup.h"

namespace weft::symbols {
namespace {

// Finding an entry's parents takes a walk through its unit, so this rules out most functions first.
bool may_be_nested(DebugInformation& debug, const Die& function) {
  if (function.attribute(DW_AT_static_link) || function.linkage_name().starts_with("_ZZ")) return true;
  const bool is_method =
      function.attribute(DW_AT_object_pointer) || function.name().starts_with("operator()");
  return is_method && debug.scope_of(function).empty();
}

// Clang's lambdas have the closure as their `this`. GCC's describe each capture as a variable.
bool is_closure(const Variable& self, const Die& function) {
  return function.name().starts_with("operator()") && self.type->name.find("{...}") != std::string::npos;
}

// It needs no frame of the function that declares it.
bool is_static(const Die& variable) {
  auto location = variable.attribute(DW_AT_location);
  if (!location) return variable.attribute(DW_AT_const_value).has_value();
  Dwarf_Block block;
  if (dwarf_formblock(&*location, &block) != 0 || block.length == 0) return false;
  const uint8_t first = block.data[0];
  return first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_GNU_addr_index;
}

// Null, like `object`, if the object's address is not known.
TermRef address_of_member(const TermRef& object, const trace::Member& member) {
  if (object == nullptr) return nullptr;
  if (member.virtual_base_slot == 0) return terms::plus(object, member.bit_offset / 8);
  const TermRef offset = terms::load(terms::plus(terms::load(object), 0 - member.virtual_base_slot));
  return terms::binary(Term::Kind::add, object, offset);
}

Pieces pieces_of_member(const TermRef& object, const trace::Member& member) {
  const uint64_t bits = member.type->size * 8;
  if (object == nullptr) return optimised_out(bits);
  if (member.bit_size == 0) return in_memory(address_of_member(object, member), bits);
  if (member.bit_size > 64) return unsupported(bits);
  return in_value(terms::load_bits(object, member.bit_offset, member.bit_size, member.type->is_signed), bits);
}

// `[*this]` captures the object itself.
Variable as_pointer(Variable self) {
  if (self.type->kind == trace::TypeKind::pointer) return self;
  const Piece& place = self.pieces.front();
  return {self.name, trace::pointer_to(self.type),
          place.kind == Piece::Kind::memory ? in_value(place.term, 64) : optimised_out(64)};
}

}  // namespace

OuterNames::OuterNames(const Frame& frame, const Locals& locals, FindGlobal find_global)
    : frame_(frame), locals_(locals), find_global_(std::move(find_global)) {
  if (!may_be_nested(*frame.module().debug(), locals.function())) return;
  std::ranges::copy_if(
      locals.function().declaration().ancestors(), std::back_inserter(enclosing_blocks_),
      [](const Die& die) { return die.tag() == DW_TAG_subprogram || die.tag() == DW_TAG_lexical_block; });
}

Die OuterNames::outermost_function() const {
  return enclosing_blocks_.empty() ? locals_.function() : enclosing_blocks_.back();
}

std::optional<Variable> OuterNames::find_variable(std::string_view name) const {
  if (auto own = name != "this" ? locals_.find_variable(name, find_global_) : std::nullopt) return own;
  std::optional<Variable> self = locals_.find_variable("this", find_global_);
  if (self && is_closure(*self, locals_.function())) {
    const std::optional<Variable> closure = std::exchange(self, std::nullopt);
    for (const std::string_view captured : {"this", "__this"})
      if (auto found = member_through(closure, captured)) self = as_pointer(std::move(*found));
    if (name == "this") return self ? self : closure;
    if (auto capture = member_through(closure, name)) return capture;
  }
  // GCC gives `this` no location in a lambda that has copied the object.
  if (self && value_of(*self) == nullptr) {
    if (auto copy = member_through(locals_.find_variable("__closure", find_global_), "__this"))
      self = as_pointer(std::move(*copy));
  }
  if (name == "this") return self;
  // In a lambda the enclosing function's variables hide the members of its `this`. In a local class they do
  // not.
  const bool is_lambda = locals_.function().name().starts_with("operator()");
  if (auto member = is_lambda ? std::nullopt : member_through(self, name)) return member;
  if (auto outer = find_in_enclosing_blocks(name)) return outer;
  if (auto member = is_lambda ? member_through(self, name) : std::nullopt) return member;
  return member_through(find_in_enclosing_blocks("this"), name);
}

std::optional<Variable> OuterNames::member_through(const std::optional<Variable>& pointer,
                                                   std::string_view name) const {
  if (!pointer || !pointer->type->pointee) return std::nullopt;
  const trace::TypeRef type = pointer->type->pointee();
  const std::vector<trace::FoundMember> found = trace::find_member(*type, name);
  if (found.empty()) return std::nullopt;
  if (found.size() > 1) return refused_variable(name, trace::ambiguous_member(*type, name, found));
  const auto& [path, static_name] = found.front();
  if (!static_name.empty()) return find_global_("::" + static_name);
  TermRef object = value_of(*pointer);
  for (const trace::Member* outer : std::span(path).first(path.size() - 1))
    object = address_of_member(object, *outer);
  return Variable{std::string(name), path.back()->type, pieces_of_member(object, *path.back())};
}

// What the inner function has not captured is out of its reach, but still hides a global of that name.
std::optional<Variable> OuterNames::find_in_enclosing_blocks(std::string_view name) const {
  const uint64_t own_line = locals_.function().number(DW_AT_decl_line).value_or(UINT64_MAX);
  for (const Die& block : enclosing_blocks_) {
    for (const Die& die : declarations_in(block)) {
      const bool is_variable = die.tag() == DW_TAG_variable || die.tag() == DW_TAG_formal_parameter;
      if (!is_variable || die.name() != name || die.origin().is_declaration()) continue;
      if (die.number(DW_AT_decl_line).value_or(0) > own_line) continue;
      if (is_static(die)) return describe_variable(frame_, die).variable;
      const trace::TypeRef type = frame_.module().debug()->types().read(die.type());
      return Variable{std::string(name), type, optimised_out(type->size * 8)};
    }
  }
  return std::nullopt;
}

}  // namespace weft::symbols

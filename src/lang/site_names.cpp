#include "lang/site_names.h"

#include <algorithm>

#include "base/names.h"
#include "lang/access.h"
#include "lang/callers.h"
#include "lang/limits.h"
#include "lang/within.h"

namespace weft::lang {
namespace {

using symbols::CodeSite;
using symbols::Term;
using trace::ValueStatus;
using NameKind = BuiltinName::Kind;

NodeRef unless_tail_call(NodeRef result) {
  if (result->is_missing()) return result;
  return node::select(node::builtin(ir::Builtin::has_result), std::move(result),
                      node::missing(ValueStatus::tail_call));
}

Value duration_value() {
  const NodeRef duration = node::read({.op = ir::Op::read_duration}, node::reg(Register::rsp));
  Value value = computed_value(long_type(), unless_tail_call(duration));
  value.is_duration = true;
  return value;
}

Value kernel_counter_value(ir::KernelCounter counter, bool during_call) {
  const auto read = [&] {
    return node::load(
        node::binary(ir::Op::add, node::builtin(ir::Builtin::kernel_counters), ir::offset_of(counter)), 8);
  };
  NodeRef count = read();
  if (during_call) {
    count = unless_tail_call(
        node::binary(ir::Op::subtract, count, node::saved(node::reg(Register::rsp), read())));
  }
  Value value = computed_value(long_type(), count);
  value.is_duration = counter == ir::KernelCounter::off_cpu;
  return value;
}

Value integer_builtin(ir::Builtin which) { return computed_value(int_type(), node::builtin(which)); }

NodeRef watch_local(uint32_t number) { return node::read({.op = ir::Op::get_local, .index = number}); }

Value thread_name() {
  return {.type = trace::array_of(trace::char_type(), 16),
          .parts = {{64, node::builtin(ir::Builtin::name_low)}, {64, node::builtin(ir::Builtin::name_high)}}};
}

// A watchpoint's probe runs in weft, when the thread has gone on.
std::optional<Result<Value>> builtin_of_watch(NameKind kind) {
  if (kind == NameKind::pid || kind == NameKind::tid || kind == NameKind::cpu) return std::nullopt;
  if (kind != NameKind::rip && kind != NameKind::caller) return error("probe.not_in_watch");
  const NodeRef address = watch_local(kind == NameKind::rip ? kWatchPlace : kWatchCaller);
  return computed_value(trace::code_address_type(), node::only_if(address, address, ValueStatus::unreadable));
}

bool has_variable(const std::vector<symbols::Variable>& variables, std::string_view name) {
  return std::ranges::find(variables, name, &symbols::Variable::name) != variables.end();
}

// The compiler says that the variable holds what a register held at the entry.
bool is_entry_register(const symbols::Piece& piece) {
  const Term* term = piece.kind == symbols::Piece::Kind::value ? piece.term.get() : nullptr;
  while (term != nullptr && term->operands.size() == 1 &&
         (term->kind == Term::Kind::zero_extend || term->kind == Term::Kind::sign_extend))
    term = term->operands[0].get();
  return term != nullptr && term->kind == Term::Kind::at_entry;
}

// Scope lists no types, so the candidates are those of the variables in sight.
std::vector<std::string> nearest_type_names(const symbols::Scope& scope, std::string_view name) {
  NearestNames nearest(name);
  for (const std::string& standard : standard_type_names()) nearest.consider(standard);
  for (const auto& variables : {scope.parameters(), scope.locals()}) {
    for (const symbols::Variable& variable : variables) {
      if (!variable.type) continue;
      const std::string spelt = (variable.type->pointee ? pointee_of(*variable.type) : variable.type)->name;
      nearest.consider(spelt.starts_with("const ") ? spelt.substr(6) : spelt);
    }
  }
  return nearest.names();
}

}  // namespace

std::string SiteNames::function() const {
  if (place_.is_global) return "the program's globals";
  return place_.site->function.empty() ? std::string("??") : place_.site->function;
}

Error SiteNames::no_debug_information() const {
  if (std::optional<Error> unreadable = scope().unreadable_debug_information()) return *unreadable;
  return error("probe.needs_debug_information",
               {{"function", function()}, {"package", suggests_ ? scope().package() : ""}});
}

// A local that is a constant at the entry uses no register, and still has another value later.
bool SiteNames::ends_with_call(std::string_view name, const Value& value) const {
  if (std::ranges::any_of(value.parts, [](const Part& part) { return part.node->uses_registers; }))
    return true;
  const bool is_static = std::ranges::all_of(value.parts, &Part::in_memory);
  return !is_static && (has_variable(scope().parameters(), name) || has_variable(scope().locals(), name));
}

NodeRef SiteNames::return_slot() const {
  return at_return_ ? node::reg(Register::rsp) : node_of_term(scope().return_address_slot(), {});
}

NodeRef SiteNames::recall_node(NodeRef at_entry) const {
  if (!at_return_ && !scope().function_entry()) return node::missing(ValueStatus::unsupported);
  return node::saved(return_slot(), std::move(at_entry));
}

Value SiteNames::value_of(const symbols::Variable& variable) const {
  if (is_known_entry_ || place_.site->kind == CodeSite::Kind::function_entry)
    return value_of_variable(variable, {});
  return value_of_variable(variable, [this](NodeRef at_entry) { return recall_node(std::move(at_entry)); });
}

Result<Value> SiteNames::variable(const std::string& name) const {
  // A global of the same name must not stand in for a local that cannot be seen.
  if (std::optional<Error> unreadable = scope().unreadable_debug_information()) return *unreadable;
  const std::optional<symbols::Variable> found = scope().find_variable(name);
  if (found && found->refusal) return *found->refusal;
  if (!found) {
    if (!scope().has_debug_information() && !place_.is_global) return no_debug_information();
    const auto nearest = suggests_ ? scope().nearest_variable_names(name) : std::vector<std::string>();
    return error("probe.no_such_variable",
                 {{"variable", name}, {"function", function()}, {"nearest", nearest}});
  }
  Value value = value_of(*found);
  if (place_.watched_type && std::ranges::any_of(value.parts, &Part::in_memory) &&
      value.type->kind != trace::TypeKind::function)
    return error("probe.not_in_watch");
  if (at_return_ && ends_with_call(name, value)) return error("probe.needs_entry", {{"variable", name}});
  return follow_reference(std::move(value));
}

Error SiteNames::optimised_out(const std::string& name) const {
  std::vector<std::string> lines;
  if (suggests_)
    for (const uint32_t line : scope().nearest_lines_with(name)) lines.push_back(std::to_string(line));
  return error("probe.optimised_out", {{"variable", name}, {"function", function()}, {"lines", lines}});
}

Result<trace::TypeRef> SiteNames::type(const TypeName& name) const {
  trace::TypeRef found = name.builtin ? name.builtin : standard_type(name.name);
  for (const std::string_view tag : {"", "struct ", "union ", "enum "})
    if (!found) found = scope().find_type(std::string(tag) + name.name);
  if (!found) {
    if (!scope().has_types()) return no_debug_information();
    const auto nearest = suggests_ ? nearest_type_names(scope(), name.name) : std::vector<std::string>();
    return error("probe.no_such_type", {{"type", name.name}, {"nearest", nearest}});
  }
  for (size_t level = 0; level < name.pointers; level++) found = trace::pointer_to(found);
  return found;
}

bool SiteNames::is_type(const std::string& name) const {
  return !scope().find_variable(name) && (standard_type(name) || scope().find_type(name));
}

Value SiteNames::argument_value(const symbols::Variable& variable) const {
  const Value located = value_of(variable);
  Value value = follow_reference(located);
  if (!at_return_) return value;
  if (value.type->size <= kMaxSavedArgumentSize) return recall(value);
  if (located.type->kind == trace::TypeKind::reference) return follow_reference(recall(located));
  return computed_value(value.type, node::missing(ValueStatus::unsupported));
}

Value SiteNames::register_value(BuiltinName name) const {
  if (name.kind == NameKind::reg)
    return computed_value(long_type(), node::reg(static_cast<Register>(name.number)));
  if (name.kind == NameKind::eflags) return integer_builtin(ir::Builtin::flags);
  return computed_value(trace::pointer_to(trace::void_type()), node::constant(place_.address.value));
}

std::optional<Value> SiteNames::result() const {
  const std::optional<symbols::Variable> found = scope().return_value();
  if (!found) return std::nullopt;
  Value value =
      value_of_variable(*found, [this](NodeRef at_entry) { return recall_node(std::move(at_entry)); });
  for (Part& part : value.parts) part.node = unless_tail_call(part.node);
  return follow_reference(std::move(value));
}

NodeRef SiteNames::code_word() const {
  return place_.watched_type ? watch_local(kWatchPlace) : node::constant(scope().code_word(place_.address));
}

Value SiteNames::fallback(std::string_view name) const {
  if (name == "comm") return thread_name();
  if (name == "now") {
    Value now = computed_value(long_type(), node::binary(ir::Op::add, node::builtin(ir::Builtin::steady_ns),
                                                         node::builtin(ir::Builtin::clock_offset)));
    now.is_time = true;
    return now;
  }
  trace::TypeRef type = place_.watched_type;
  if (type->kind == trace::TypeKind::pointer && pointee_of(*type)->kind == trace::TypeKind::character)
    type = trace::pointer_to(trace::void_type());
  const uint32_t local = name == "old" ? kWatchOld : kWatchNew;
  return {.type = type,
          .parts = {{64, node::only_if(watch_local(local + 1), watch_local(local), ValueStatus::overtaken)}}};
}

Result<Value> SiteNames::within(const std::string& function) const {
  if (place_.enclosing == nullptr)
    return place_.watched_type ? error("probe.not_in_watch") : error("probe.within_in_kernel");
  const EnclosingFunction& enclosing = place_.enclosing->at(function);
  if (!enclosing.code) return error("probe.no_such_enclosing", {{"function", function}});
  return computed_value(int_type(),
                        is_within(*enclosing.code, scope().code_word(place_.address), enclosing.local));
}

Result<Value> SiteNames::builtin(BuiltinName name) const {
  if (std::optional<Result<Value>> value = place_.watched_type ? builtin_of_watch(name.kind) : std::nullopt)
    return *value;
  switch (name.kind) {
    case NameKind::argument:
      if (const auto found = scope().argument(name.number)) return argument_value(*found);
      return error("probe.no_such_argument", {{"function", function()}});
    case NameKind::reg:
    case NameKind::rip:
    case NameKind::eflags:
      return register_value(name);
    case NameKind::retval:
      if (!at_return_ && !scope().has_result()) return error("probe.no_entry_value");
      if (std::optional<Value> value = result()) return *value;
      return error("probe.no_result", {{"function", function()}});
    case NameKind::duration:
      if (!at_return_) return error("probe.no_entry_value");
      return duration_value();
    case NameKind::caller:
      return caller_value(scope(), return_slot());
    case NameKind::pid:
      return integer_builtin(ir::Builtin::pid);
    case NameKind::tid:
      return integer_builtin(ir::Builtin::tid);
    case NameKind::cpu:
      return integer_builtin(ir::Builtin::cpu);
    case NameKind::kernel_counter:
      return kernel_counter_value(static_cast<ir::KernelCounter>(name.number), at_return_);
    case NameKind::error_number:
      if (const auto found = scope().errno_variable()) return value_of(*found);
      return error("probe.no_errno");
    default:
      return error("probe.not_a_value");
  }
}

NodeRef SiteNames::called_from(const Expression& name,
                               const std::optional<std::vector<RuntimeRange>>& code) const {
  if (place_.watched_type) return code ? returns_into(watch_local(kWatchCaller), *code) : node::constant(0);
  if (name.kind == Expression::Kind::name) {
    if (has_variable(scope().parameters(), name.text) || has_variable(scope().locals(), name.text))
      return nullptr;
    const std::optional<symbols::Variable> global = code ? std::nullopt : scope().find_variable(name.text);
    if (global && global->type->kind != trace::TypeKind::function) return nullptr;
  }
  return code ? is_called_from(scope(), return_slot(), name.text, *code) : node::constant(0);
}

std::vector<NamedValue> SiteNames::registers() const {
  std::vector<NamedValue> values;
  for (unsigned number = 0; number < kRegisterNames.size(); number++)
    values.push_back({"$" + std::string(kRegisterNames[number]), register_value({NameKind::reg, number})});
  if (!at_return_) values.push_back({"$rip", register_value({NameKind::rip})});
  values.push_back({"$eflags", register_value({NameKind::eflags})});
  return values;
}

Result<std::vector<NamedValue>> SiteNames::group(BuiltinName::Kind kind) const {
  if (place_.watched_type) return error("probe.not_in_watch");
  if (kind == NameKind::regs) return registers();
  if (kind == NameKind::locals && !scope().has_debug_information()) return no_debug_information();
  std::vector<NamedValue> values;
  for (const symbols::Variable& variable : kind == NameKind::args ? scope().arguments() : scope().locals()) {
    const std::string name = variable.name.empty() ? "#" + std::to_string(values.size()) : variable.name;
    values.push_back({name, argument_value(variable)});
  }
  return values;
}

bool SiteNames::is_entry() const {
  const CodeSite::Kind kind = place_.site->kind;
  return is_known_entry_ ||
         (!at_return_ && (kind == CodeSite::Kind::function_entry || kind == CodeSite::Kind::inlined_entry));
}

std::optional<SiteNames> SiteNames::at_entry() const {
  SiteNames names(place_, false, suggests_);
  names.is_known_entry_ = true;
  if (!at_return_) names.place_.scope = place_.entry_scope;
  if (names.place_.scope == nullptr) return std::nullopt;
  return names;
}

Value SiteNames::recall(const Value& at_entry) const {
  Value value{.type = at_entry.type,
              .is_duration = at_entry.is_duration,
              .literal = at_entry.literal,
              .is_str = at_entry.is_str,
              .is_recalled = true,
              .is_time = at_entry.is_time};
  if (at_entry.str_length) value.str_length = recall_node(at_entry.str_length);
  if (is_computable(*value.type))
    value.parts = {{64, read_scalar(at_entry)}};
  else
    value.parts = loaded_parts(at_entry, 8 * std::min<uint64_t>(value.type->size, kMaxObjectSize));
  for (Part& part : value.parts) part.node = recall_node(part.node);
  value.parts.push_back(computed_value(value.type, node::missing(ValueStatus::unsupported)).parts.front());
  value.bit_field_size = at_entry.bit_field_size;
  return value;
}

Result<Value> SiteNames::entry_value_of(const Expression& name) const {
  if (name.kind == Expression::Kind::dollar) {
    std::optional<BuiltinName> found = find_builtin(name.text);
    if (found && found->kind == NameKind::argument && found->number < kArgumentRegisters.size())
      found = BuiltinName{NameKind::reg, static_cast<unsigned>(kArgumentRegisters[found->number])};
    if (found && found->kind == NameKind::reg) return recall(register_value(*found));
  } else if (name.kind == Expression::Kind::name) {
    Value value = WEFT_TRY(variable(name.text));
    const std::vector<symbols::Piece> pieces = scope().find_variable(name.text)->pieces;
    if (has_variable(scope().parameters(), name.text) && std::ranges::all_of(pieces, is_entry_register))
      return value;
  }
  return error("probe.no_entry_value");
}

}  // namespace weft::lang

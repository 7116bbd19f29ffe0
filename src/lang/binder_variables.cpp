// The names that begin with a $.
#include "lang/binder.h"

namespace weft::lang {
namespace {

std::string without_blanks(std::string text) {
  std::erase(text, ' ');
  return text;
}

}  // namespace

Result<Value> Binder::dollar(const Expression& expression) {
  const std::optional<BuiltinName> builtin = find_builtin(expression.text);
  if (builtin && builtin->kind == BuiltinName::Kind::duration && span_duration_) return *span_duration_;
  if (builtin) return at(expression.focus, names_->builtin(*builtin));
  Variable* variable = variables_.find(expression.text);
  return variable != nullptr ? held_in(*variable, expression) : names_->fallback(expression.text);
}

Variable* Binder::map_in(const Expression& expression) {
  const bool has_subscript =
      expression.kind == Expression::Kind::index && expression.operands[0].kind == Expression::Kind::dollar;
  Variable* variable = has_subscript ? variables_.find(expression.operands[0].text) : nullptr;
  return variable != nullptr && variable->key_count != 0 ? variable : nullptr;
}

Result<MapEntry> Binder::bind_entry(Variable& variable, std::span<const Expression> keys) {
  MapEntry entry;
  for (const Expression& key : keys) {
    entry.keys.push_back(WEFT_TRY(bound(key, [&](const Value& value) -> Result<MapOperand> {
      return as_key_of(variable, entry.keys.size(), WEFT_TRY(map_operand_of(value, true)));
    })));
  }
  entry.map = variable.shape();
  if (entry.map.is_by_thread) entry.keys.push_back({.text = {node::builtin(ir::Builtin::tid)}});
  return entry;
}

bool Binder::is_target(const Expression& expression) {
  return target_ != nullptr && target_->variable->holds != ir::Datum::text &&
         without_blanks(
             source_.spelling({expression.operands[0].focus.begin, expression.operands.back().span.end})) +
                 "]" ==
             without_blanks(target_->spelling);
}

Result<Value> Binder::held_in(Variable& variable, const Expression& expression) {
  const bool is_being_set = target_ != nullptr && target_->variable == &variable;
  if (!variable.holds && !is_being_set) {
    if (!guesses_types_) return error("probe.not_a_value");
    variable.holds = ir::Datum::signed_integer;
  }
  const ir::Datum holds = variable.holds.value_or(ir::Datum::signed_integer);
  if (!variable.is_in_map()) {
    variable_reads_.push_back(node::read({.op = ir::Op::get_variable, .index = variable.number}));
    return held_value(holds, variable_reads_.back());
  }
  if (variable.key_count != 0 && is_target(expression)) {
    target_->is_read = true;
    return held_value(holds, node::only_if(target_->is_there, target_->old, trace::ValueStatus::no_such_key));
  }
  has_read_map_ = true;
  const auto keys = std::span(expression.operands).last(variable.key_count);
  return held_value(holds, value_in(WEFT_TRY(bind_entry(variable, keys))));
}

Result<Value> Binder::has(const Expression& expression) {
  Variable* variable =
      expression.kind == Expression::Kind::dollar ? variables_.find(expression.text) : map_in(expression);
  if (variable != nullptr) WEFT_TRY(held_in(*variable, expression));
  if (variable == nullptr || !variable->is_in_map())
    return source_.blame(expression.span, error("probe.has_needs_map"));
  if (variable->key_count != 0 && is_target(expression)) return computed_value(int_type(), target_->is_there);
  const auto keys = std::span(expression.operands).last(variable->key_count);
  return computed_value(int_type(), is_present(WEFT_TRY(bind_entry(*variable, keys))));
}

}  // namespace weft::lang

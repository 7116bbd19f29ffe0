#include "lang/callers.h"

#include "lang/builtin_names.h"
#include "symbols/function_names.h"
#include "trace/code_word.h"

namespace weft::lang {
namespace {

using symbols::KnownCaller;

// `otherwise`, but for the known callers what `value_for` gives.
template <typename ValueFor>
NodeRef by_known_caller(const std::vector<KnownCaller>& callers, const NodeRef& return_address,
                        NodeRef otherwise, const ValueFor& value_for) {
  for (const KnownCaller& caller : callers) {
    NodeRef value = caller.word ? value_for(caller) : node::missing(trace::ValueStatus::unsupported);
    if (!caller.return_address) return value;
    otherwise = node::select(
        node::compare(ir::Condition::equal, return_address, node::constant(caller.return_address->value)),
        std::move(value), std::move(otherwise));
  }
  return otherwise;
}

}  // namespace

// A binary search for the byte before the return address, which is the call's last.
NodeRef returns_into(const NodeRef& address, std::span<const RuntimeRange> code) {
  if (code.empty()) return node::constant(0);
  if (code.size() == 1) {
    return node::compare(ir::Condition::less_unsigned,
                         node::binary(ir::Op::subtract, address, code[0].begin.value + 1),
                         node::constant(code[0].size()));
  }
  const size_t half = code.size() / 2;
  return node::select(
      node::compare(ir::Condition::less_or_equal_unsigned, address, node::constant(code[half].begin.value)),
      returns_into(address, code.first(half)), returns_into(address, code.subspan(half)));
}

bool is_caller(const Expression& expression) {
  if (expression.kind == Expression::Kind::at_entry) return is_caller(expression.operands[0]);
  const auto builtin =
      expression.kind == Expression::Kind::dollar ? find_builtin(expression.text) : std::nullopt;
  return builtin && builtin->kind == BuiltinName::Kind::caller;
}

const Expression* name_compared_with_caller(const Expression& comparison) {
  using Kind = Expression::Kind;
  if (comparison.kind != Kind::binary || (comparison.text != "==" && comparison.text != "!=")) return nullptr;
  for (size_t side = 0; side < 2; side++) {
    const Expression* other = &comparison.operands[1 - side];
    if (other->kind == Kind::unary && other->text == "&") other = other->operands.data();
    if (is_caller(comparison.operands[side]) && (other->kind == Kind::name || other->kind == Kind::string))
      return other;
  }
  return nullptr;
}

std::vector<std::string> names_compared_with_caller(const ProbeBody& body) {
  std::vector<std::string> names;
  body.for_each_expression([&](const Expression& expression) {
    if (const Expression* name = name_compared_with_caller(expression)) names.push_back(name->text);
  });
  return names;
}

Value caller_value(const symbols::Scope& scope, const NodeRef& return_slot) {
  const std::vector<KnownCaller> callers = scope.known_callers();
  if (callers.empty()) return value_in_memory(trace::code_address_type(), return_slot);
  const NodeRef address = node::load(return_slot, 8);
  const auto word_of = [](const KnownCaller& caller) { return node::constant(*caller.word); };
  return computed_value(trace::code_address_type(), by_known_caller(callers, address, address, word_of));
}

NodeRef is_called_from(const symbols::Scope& scope, const NodeRef& return_slot, const std::string& function,
                       std::span<const RuntimeRange> code) {
  const NodeRef address = node::load(return_slot, 8);
  const symbols::NamePattern pattern(function, true);
  return by_known_caller(
      scope.known_callers(), address, returns_into(address, code),
      [&](const KnownCaller& caller) { return node::constant(pattern.matches(caller.function) ? 1 : 0); });
}

NodeRef address_in_word(const NodeRef& word) {
  if (word->is_constant() && trace::is_own_address(word->value))
    return node::constant(trace::address_in(word->value));
  if (word->kind != Node::Kind::select) return word;
  NodeRef if_true = address_in_word(word->b);
  NodeRef if_false = address_in_word(word->c);
  if (if_true == word->b && if_false == word->c) return word;
  return node::select(word->a, std::move(if_true), std::move(if_false));
}

}  // namespace weft::lang

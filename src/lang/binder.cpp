#include "lang/binder.h"

#include "lang/access.h"
#include "lang/functions.h"
#include "lang/library/object.h"
#include "lang/library/operations.h"
#include "lang/limits.h"
#include "lang/operators.h"
#include "lang/texts.h"

namespace weft::lang {
namespace {

using trace::TypeKind;
using SyntaxKind = Expression::Kind;

Value with_duration(const Scalar& scalar, bool is_duration) {
  Value value = scalar.value();
  value.is_duration = is_duration && scalar.is_integer();
  return value;
}

constexpr std::pair<std::string_view, uint64_t> kLikelyTypes[] = {
    {"char", 1}, {"short", 2}, {"int", 4}, {"unsigned", 4}, {"float", 4}, {"long", 8}, {"double", 8}};

// All that is known of it is a symbol's address and size.
bool is_untyped(const Expression& expression, const Value& value) {
  return expression.kind == SyntaxKind::name && value.type->kind == TypeKind::void_type;
}

bool leads_to_function(const trace::Type& type) {
  return (type.kind == TypeKind::pointer ? pointee_of(type)->kind : type.kind) == TypeKind::function;
}

bool is_indexable(const trace::Type& type) {
  return type.kind == TypeKind::pointer || type.kind == TypeKind::array;
}

// `c ? a : b` for two structs of one type, both in memory.
std::optional<Value> choose_object(const NodeRef& condition, const Value& if_true, const Value& if_false) {
  if (!has_members(*if_true.type) || if_true.type->name != if_false.type->name) return std::nullopt;
  const NodeRef first = address_of(if_true);
  const NodeRef second = address_of(if_false);
  if (!first || !second) return std::nullopt;
  return value_in_memory(if_true.type, node::select(condition, first, second));
}

Result<Value> target_or_content_of(const Value& operand) {
  if (std::optional<Value> content = library::content_of(operand)) return *content;
  return dereference(operand);
}

// Rust compares what its references refer to.
Value compared_with(const Value& other, const Value& value) {
  return other.literal && library::is_rust_pointer(*value.type) ? library::behind_references(value) : value;
}

Result<NodeRef> equal_as_text(const Value& left, const Value& right) {
  if (left.type->style == trace::Style::type_name) return texts_equal(left, WEFT_TRY(as_type_name(right)));
  if (right.type->style == trace::Style::type_name) return equal_as_text(right, left);
  return texts_equal(compared_with(right, left), compared_with(left, right));
}

}  // namespace

Result<Value> Binder::bind(const Expression& expression) {
  return library::plain(WEFT_TRY(bind_object(expression)));
}

Result<Value> Binder::bind_object(const Expression& expression) {
  Value value = WEFT_TRY(bind_untyped(expression));
  if (is_untyped(expression, value)) return no_type(expression, value);
  return value;
}

Result<Value> Binder::bind_as(const Expression& expression, const trace::TypeRef& type) {
  Value value = WEFT_TRY(bind_untyped(expression));
  if (!is_untyped(expression, value)) return library::plain(std::move(value));
  if (value.type->size != type->size || !is_computable(*type)) return no_type(expression, value);
  value.type = type;
  return value;
}

Error Binder::no_type(const Expression& name, const Value& value) const {
  const uint64_t size = value.type->size;
  std::vector<std::string> casts;
  for (const auto& [type, type_size] : kLikelyTypes) {
    if (type_size == size || size == 0) casts.push_back("*(" + std::string(type) + " *)&" + name.text);
  }
  if (casts.empty()) casts.push_back("((long *)&" + name.text + ")[0]");
  if (size == sizeof(void*)) casts.push_back("str(" + name.text + ") for a `char *`");
  casts.push_back("str(&" + name.text + ") for an array of characters");
  return source_.blame(name.focus, error("probe.no_type", {{"variable", name.text}, {"casts", casts}}));
}

Result<Value> Binder::bind_untyped(const Expression& expression) {
  Value value = WEFT_TRY(dispatch(expression));
  size_t cost = value.str_length ? value.str_length->cost : 0;
  for (const Part& part : value.parts) cost += part.node->cost;
  if (cost > kMaxOperations)
    return source_.blame(expression.focus, error("probe.too_complex", {{"limit", kMaxOperations}}));
  return value;
}

Result<Scalar> Binder::bind_scalar(const Expression& expression) {
  return at(expression.span, to_scalar(WEFT_TRY(bind(expression))));
}

Result<Value> Binder::dispatch(const Expression& expression) {
  const Number& number = expression.number;
  switch (expression.kind) {
    case SyntaxKind::number:
      return with_duration({number.type, node::constant(number.bits)}, number.is_duration);
    case SyntaxKind::string:
      return literal_value(expression.text);
    case SyntaxKind::name:
      return name(expression);
    case SyntaxKind::dollar:
      return dollar(expression);
    case SyntaxKind::at_entry:
      return at_entry(expression);
    case SyntaxKind::unary:
      return unary(expression);
    case SyntaxKind::binary:
      return binary(expression);
    case SyntaxKind::conditional:
      return conditional(expression);
    case SyntaxKind::member:
    case SyntaxKind::pointer_member:
      return member(expression);
    case SyntaxKind::index:
      return index(expression);
    case SyntaxKind::slice:
      return slice(expression);
    case SyntaxKind::function:
    case SyntaxKind::method:
      return call(expression);
    case SyntaxKind::is:
      return at(expression.focus,
                library::is_variant(WEFT_TRY(bind(expression.operands[0])), expression.text));
    case SyntaxKind::within:
      return within(expression);
    case SyntaxKind::cast:
      return cast(expression);
    case SyntaxKind::size_of_type:
    case SyntaxKind::size_of:
      return size_of(expression);
    case SyntaxKind::str:
      break;
  }
  return str(expression);
}

Result<Value> Binder::name(const Expression& expression) {
  Value value = WEFT_TRY(at(expression.focus, names_->variable(expression.text)));
  const Availability::Subject subject{expression.focus.begin, true};
  if (is_evaluated_ && absence_of(value) == trace::ValueStatus::optimised_out)
    availability_.note_absent(subject,
                              source_.blame(expression.focus, names_->optimised_out(expression.text)));
  else
    availability_.note_present(subject);
  return value;
}

Result<Value> Binder::at_entry(const Expression& expression) {
  const Expression& operand = expression.operands[0];
  if (names_->is_entry() || is_caller(operand)) return bind_object(operand);
  const std::optional<SiteNames> entry_names = names_->at_entry();
  if (!entry_names) return at(operand.span, names_->entry_value_of(operand));
  const SiteNames* site_names = std::exchange(names_, &*entry_names);
  const Result<Value> value = bind_object(operand);
  names_ = site_names;
  if (!value) return value.error();
  if (value->is_buffered) return source_.blame(expression.span, error("probe.no_entry_value"));
  return names_->recall(*value);
}

Result<Value> Binder::unary(const Expression& expression) {
  const Span span = expression.operands[0].span;
  const Value operand =
      WEFT_TRY(expression.text == "&" ? bind_untyped(expression.operands[0]) : bind(expression.operands[0]));
  if (expression.text == "*") return at(span, target_or_content_of(operand));
  if (expression.text == "&") {
    NodeRef address = address_of(operand);
    if (!address) return source_.blame(span, error("probe.no_address"));
    return computed_value(trace::pointer_to(operand.type), std::move(address));
  }
  const Scalar number = WEFT_TRY(at(span, to_scalar(operand)));
  return WEFT_TRY(at(expression.focus, apply_unary(expression.text, number))).value();
}

// A function that the probe has found before may be in a library that is gone now.
NodeRef Binder::caller_test(const Expression& name) {
  const auto [known, is_new] = function_code_.try_emplace(name.text);
  if (is_new) known->second = names_->scope().code_of(name.text);
  NodeRef test = names_->called_from(name, known->second);
  const Availability::Subject subject{name.focus.begin, true};
  if (test && !known->second) {
    availability_.note_absent(
        subject, source_.blame(name.focus, error("probe.no_such_caller", {{"function", name.text}})));
  } else if (test) {
    availability_.note_present(subject);
  }
  return test;
}

Result<Value> Binder::within(const Expression& expression) {
  const Result<Value> test = at(expression.focus, names_->within(expression.text));
  const Availability::Subject subject{expression.focus.begin, true};
  test ? availability_.note_present(subject) : availability_.note_absent(subject, test.error());
  return test ? *test : computed_value(int_type(), node::constant(0));
}

Result<Value> Binder::binary(const Expression& expression) {
  const std::string& symbol = expression.text;
  const Expression* function = name_compared_with_caller(expression);
  if (const NodeRef test = function != nullptr ? caller_test(*function) : nullptr)
    return computed_value(int_type(), symbol == "==" ? test : node::is_zero(test));
  const Value left = WEFT_TRY(bind(expression.operands[0]));
  const Value right = WEFT_TRY(bind(expression.operands[1]));
  const bool is_equality = symbol == "==" || symbol == "!=";
  if (is_equality && ((is_caller(expression.operands[0]) && leads_to_function(*right.type)) ||
                      (is_caller(expression.operands[1]) && leads_to_function(*left.type))))
    return source_.blame(expression.span, error("probe.caller_needs_name"));
  if (compares_as_text(left) || compares_as_text(right)) {
    if (!is_equality) return source_.blame(expression.focus, error("probe.bad_string_comparison"));
    const NodeRef equal = WEFT_TRY(at(expression.focus, equal_as_text(left, right)));
    return computed_value(int_type(), symbol == "==" ? equal : node::is_zero(equal));
  }
  const Scalar first = WEFT_TRY(at(expression.operands[0].span, to_scalar(left)));
  const Scalar second = WEFT_TRY(at(expression.operands[1].span, to_scalar(right)));
  const Scalar result = WEFT_TRY(at(expression.focus, apply_binary(symbol, first, second)));
  if (left.is_time)
    return with_duration(result, symbol == "-" && !right.is_duration && !second.node->is_constant());
  return with_duration(result, (symbol == "+" || symbol == "-") && (left.is_duration || right.is_duration));
}

Result<Value> Binder::conditional(const Expression& expression) {
  const Scalar condition = WEFT_TRY(bind_scalar(expression.operands[0]));
  const Value if_true = WEFT_TRY(bind(expression.operands[1]));
  const Value if_false = WEFT_TRY(bind(expression.operands[2]));
  if (std::optional<Value> chosen = choose_literal(truth_of(condition), if_true, if_false)) return *chosen;
  if (std::optional<Value> chosen = choose_object(truth_of(condition), if_true, if_false)) return *chosen;
  const Scalar first = WEFT_TRY(at(expression.operands[1].span, to_scalar(if_true)));
  const Scalar second = WEFT_TRY(at(expression.operands[2].span, to_scalar(if_false)));
  const Scalar result = WEFT_TRY(at(expression.focus, apply_conditional(condition, first, second)));
  Value value = with_duration(result, if_true.is_duration || if_false.is_duration);
  value.is_str = if_true.is_str || if_false.is_str;
  if (if_true.str_length || if_false.str_length) {
    const auto length_of = [](const Value& text) {
      return text.str_length ? text.str_length : node::constant(INT64_MAX);
    };
    value.str_length = node::select(truth_of(condition), length_of(if_true), length_of(if_false));
  }
  return value;
}

Result<Value> Binder::member(const Expression& expression) {
  const Span span = expression.operands[0].span;
  const bool has_arrow = expression.kind == SyntaxKind::pointer_member;
  Value object = WEFT_TRY(has_arrow ? bind(expression.operands[0]) : bind_object(expression.operands[0]));
  const bool wants_arrow =
      !has_arrow && object.type->kind == TypeKind::pointer && !library::is_rust_pointer(*object.type);
  if (wants_arrow || (has_arrow && has_members(*object.type) && !library::content_of(object))) {
    const std::initializer_list<ErrorField> fields = {
        {"operand", source_.spelling(span)}, {"type", object.type->name}, {"member", expression.text}};
    return source_.blame({span.end, expression.focus.begin}, wants_arrow
                                                                 ? error("probe.dot_on_pointer", fields)
                                                                 : error("probe.arrow_on_object", fields));
  }
  if (has_arrow) object = WEFT_TRY(at(span, target_or_content_of(object)));
  return at(expression.focus, library::named_part_of(object, expression.text));
}

Result<Value> Binder::index(const Expression& expression) {
  if (Variable* map = map_in(expression)) return held_in(*map, expression);
  Value values[] = {WEFT_TRY(bind(expression.operands[0])), {}};
  values[1] = WEFT_TRY(bind(expression.operands[1]));
  if (auto element = library::subscript_of(values[0], library::behind_references(values[1])))
    return at(expression.operands[1].span, std::move(*element));
  const size_t array = !is_indexable(*values[0].type) && is_indexable(*values[1].type) ? 1 : 0;
  const Scalar position = WEFT_TRY(at(expression.operands[1 - array].span, to_scalar(values[1 - array])));
  return at(expression.operands[array].span, element_of(values[array], position));
}

Result<Value> Binder::slice(const Expression& expression) {
  const Value whole = WEFT_TRY(bind(expression.operands[0]));
  const Scalar begin = WEFT_TRY(bind_scalar(expression.operands[1]));
  const Scalar end = WEFT_TRY(bind_scalar(expression.operands[2]));
  return at(expression.span, library::slice_of(whole, begin, end));
}

Result<Value> Binder::call(const Expression& expression) {
  const bool is_method = expression.kind == SyntaxKind::method;
  if (!is_method && expression.text == "has") return has(expression.operands[0]);
  std::vector<Value> operands;
  for (const Expression& operand : expression.operands) {
    const bool is_object = operands.empty() && (is_method || expression.text == "typeof");
    operands.push_back(WEFT_TRY(is_object ? bind_object(operand) : bind(operand)));
  }
  if (!is_method) return at(expression.span, apply_function(expression.text, operands));
  if (operands.size() == 2) operands[1] = library::behind_references(operands[1]);
  return at(expression.focus,
            library::apply_method(operands[0], expression.text, std::span(operands).subspan(1)));
}

Result<Value> Binder::cast(const Expression& expression) {
  const trace::TypeRef type = WEFT_TRY(at(expression.type.span, names_->type(expression.type)));
  const Value value = WEFT_TRY(bind_as(expression.operands[0], type));
  const Scalar operand = WEFT_TRY(at(expression.operands[0].span, to_scalar(value)));
  return WEFT_TRY(at(expression.focus, apply_cast(operand, type))).value();
}

Result<Value> Binder::size_of(const Expression& expression) {
  trace::TypeRef type;
  if (expression.kind == SyntaxKind::size_of_type) {
    type = WEFT_TRY(at(expression.type.span, names_->type(expression.type)));
  } else {
    const bool was_evaluated = std::exchange(is_evaluated_, false);
    const Result<Value> operand = bind_untyped(expression.operands[0]);
    is_evaluated_ = was_evaluated;
    if (!operand) return operand.error();
    type = operand->type;
  }
  if (type->is_incomplete || (type->kind == TypeKind::void_type && type->size == 0))
    return source_.blame(expression.span, error("probe.incomplete_type", {{"type", type->name}}));
  return computed_value(unsigned_long_type(), node::constant(type->size));
}

Result<Value> Binder::str(const Expression& expression) {
  const Value pointer = WEFT_TRY(bind_as(expression.operands[0], trace::pointer_to(trace::char_type())));
  std::optional<Scalar> length;
  if (expression.operands.size() == 2) length = WEFT_TRY(bind_scalar(expression.operands[1]));
  return at(expression.operands[0].span, str_value(pointer, length));
}

}  // namespace weft::lang

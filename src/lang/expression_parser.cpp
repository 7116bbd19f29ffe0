#include "lang/expression_parser.h"

#include <algorithm>

#include "lang/functions.h"
#include "lang/library/operations.h"
#include "lang/limits.h"
#include "lang/type_parser.h"

namespace weft::lang {
namespace {

using SyntaxKind = Expression::Kind;

constexpr std::pair<std::string_view, int> kPrecedences[] = {
    {"||", 1}, {"&&", 2}, {"|", 3},  {"^", 4},  {"&", 5}, {"==", 6}, {"!=", 6}, {"<", 7},  {"<=", 7},
    {">", 7},  {">=", 7}, {"<<", 8}, {">>", 8}, {"+", 9}, {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};

// 0 if the token is no binary operator.
int precedence_of(const Token& token) {
  for (const auto& [symbol, precedence] : kPrecedences)
    if (token.is(symbol)) return precedence;
  return 0;
}

bool is_prefix_or_infix(const Token& token) {
  return token.is("-") || token.is("+") || token.is("*") || token.is("&");
}

bool can_only_start_operand(const Token& token) {
  if (token.kind == Token::Kind::symbol)
    return token.is("(") || token.is("!") || token.is("~") || token.is("::");
  return token.kind != Token::Kind::end && !token.is("by");
}

std::optional<Number> named_constant(std::string_view name) {
  if (name == "true" || name == "false") return Number{trace::bool_type(), name == "true" ? 1U : 0U};
  if (name == "NULL" || name == "nullptr") return Number{trace::pointer_to(trace::void_type()), 0};
  return std::nullopt;
}

class Parser {
 public:
  Parser(TokenStream& tokens, const std::set<std::string>& type_names, ProbeBody& body)
      : tokens_(tokens), type_names_(type_names), body_(body) {}

  Result<Expression> conditional() {
    Expression condition = WEFT_TRY(binary(1));
    if (!tokens_.peek().is("?")) return condition;
    Expression choice = start(SyntaxKind::conditional, tokens_.take(), std::move(condition));
    choice.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
    WEFT_TRY(tokens_.expect(":"));
    choice.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
    return finish(std::move(choice));
  }

 private:
  static Expression start(SyntaxKind kind, const Token& token) {
    return {.kind = kind, .span = token.span, .focus = token.span, .text = token.text};
  }

  static Expression start(SyntaxKind kind, const Token& token, Expression first_operand) {
    Expression expression = start(kind, token);
    expression.span = first_operand.span;
    expression.operands.push_back(std::move(first_operand));
    return expression;
  }

  [[nodiscard]] Result<Expression> finish(Expression expression) const {
    expression.span = tokens_.since(expression.span.begin);
    for (const Expression& operand : expression.operands)
      expression.height = std::max(expression.height, operand.height + 1);
    if (expression.height > kMaxExpressionHeight)
      return blame(expression.focus, error("probe.chain_too_long", {{"limit", kMaxExpressionHeight - 1}}));
    return expression;
  }

  [[nodiscard]] Error blame(Span span, Error failure) const {
    return tokens_.source().blame(span, std::move(failure));
  }

  Result<Expression> nested(Result<Expression> (Parser::*rule)()) {
    if (nesting_ == kMaxNesting)
      return blame(tokens_.peek().span, error("probe.nested_too_deeply", {{"limit", kMaxNesting}}));
    nesting_++;
    Result<Expression> expression = (this->*rule)();
    nesting_--;
    return expression;
  }

  [[nodiscard]] bool starts_variant_test() const {
    return tokens_.peek().is("is") && tokens_.peek(1).kind == Token::Kind::name && !tokens_.peek(1).is("by");
  }

  Result<Expression> binary(int least_precedence) {
    Expression left = WEFT_TRY(unary());
    if (starts_variant_test()) {
      Expression test = start(SyntaxKind::is, tokens_.take(), std::move(left));
      const size_t begin = tokens_.peek().span.begin;
      test.text = *take_qualified_name(tokens_);
      test.focus = tokens_.since(begin);
      left = WEFT_TRY(finish(std::move(test)));
    }
    while (precedence_of(tokens_.peek()) >= least_precedence) {
      const Token& symbol = tokens_.take();
      Expression joined = start(SyntaxKind::binary, symbol, std::move(left));
      joined.operands.push_back(WEFT_TRY(binary(precedence_of(symbol) + 1)));
      left = WEFT_TRY(finish(std::move(joined)));
    }
    return left;
  }

  Result<Expression> with_operand(Expression prefix) {
    prefix.operands.push_back(WEFT_TRY(nested(&Parser::unary)));
    return finish(std::move(prefix));
  }

  Result<Expression> unary() {
    const Token& first = tokens_.peek();
    if (is_prefix_or_infix(first) || first.is("!") || first.is("~"))
      return with_operand(start(SyntaxKind::unary, tokens_.take()));
    if (first.is("sizeof")) return size_of();
    const size_t position = tokens_.position();
    if (std::optional<ParenthesisedType> found = take_parenthesised_type(tokens_); found && is_cast(*found)) {
      WEFT_TRY(check_pointers(found->type));
      const Span span = tokens_.since(first.span.begin);
      return with_operand(
          {.kind = SyntaxKind::cast, .span = span, .focus = span, .type = std::move(found->type)});
    }
    tokens_.rewind(position);
    return postfix();
  }

  bool is_cast(const ParenthesisedType& found) {
    if (found.may_be_variable && starts_variant_test()) return false;
    if (!found.may_be_variable || can_only_start_operand(tokens_.peek())) return true;
    if (!is_prefix_or_infix(tokens_.peek()) || named_constant(found.type.name)) return false;
    body_.ambiguous_names.insert(found.type.name);
    return type_names_.contains(found.type.name);
  }

  [[nodiscard]] Result<void> check_pointers(const TypeName& type) const {
    if (type.pointers <= kMaxNesting) return {};
    return blame(type.span, error("probe.nested_too_deeply", {{"limit", kMaxNesting}}));
  }

  Result<Expression> size_of() {
    Expression size = start(SyntaxKind::size_of, tokens_.take());
    const size_t position = tokens_.position();
    if (std::optional<ParenthesisedType> found = take_parenthesised_type(tokens_)) {
      WEFT_TRY(check_pointers(found->type));
      if (found->may_be_variable) body_.ambiguous_names.insert(found->type.name);
      if (!found->may_be_variable || type_names_.contains(found->type.name)) {
        size.kind = SyntaxKind::size_of_type;
        size.type = std::move(found->type);
        return finish(std::move(size));
      }
    }
    tokens_.rewind(position);
    return with_operand(std::move(size));
  }

  Result<Expression> postfix() {
    Expression expression = WEFT_TRY(primary());
    for (;;) {
      const Token& symbol = tokens_.peek();
      if (symbol.is("(")) {
        expression = WEFT_TRY(call(std::move(expression)));
        continue;
      }
      if (!symbol.is(".") && !symbol.is("->") && !symbol.is("[") && !symbol.is("@")) return expression;
      expression = WEFT_TRY(suffix(std::move(expression)));
    }
  }

  // `p->size()` is `(*p).size()`.
  Result<Expression> call(Expression callee) {
    const std::optional<size_t> count =
        callee.kind == SyntaxKind::name ? argument_count_of(callee.text) : std::nullopt;
    const bool is_member = callee.kind == SyntaxKind::member || callee.kind == SyntaxKind::pointer_member;
    if (!count && !(is_member && library::is_method(callee.text)))
      return blame(callee.span, error("probe.call"));
    if (callee.kind == SyntaxKind::pointer_member) {
      Expression& object = callee.operands[0];
      Expression target{.kind = SyntaxKind::unary,
                        .span = object.span,
                        .focus = object.span,
                        .text = "*",
                        .height = object.height};
      target.operands.push_back(std::move(object));
      object = std::move(target);
    }
    callee.kind = count ? SyntaxKind::function : SyntaxKind::method;
    tokens_.take();
    const size_t arguments = count.value_or(tokens_.peek().is(")") ? 0 : 1);
    for (size_t index = 0; index < arguments; index++) {
      if (index != 0) WEFT_TRY(tokens_.expect(","));
      callee.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
    }
    WEFT_TRY(tokens_.expect(")"));
    return finish(std::move(callee));
  }

  Result<Expression> suffix(Expression operand) {
    const Token& symbol = tokens_.take();
    Expression expression = start(SyntaxKind::index, symbol, std::move(operand));
    if (symbol.is("[")) {
      expression.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
      while (expression.operands[0].kind == SyntaxKind::dollar && tokens_.accept(","))
        expression.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
      if (expression.operands.size() == 2 && tokens_.accept("..")) {
        expression.kind = SyntaxKind::slice;
        expression.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
      }
      WEFT_TRY(tokens_.expect("]"));
    } else if (symbol.is("@")) {
      expression.kind = SyntaxKind::at_entry;
      WEFT_TRY(tokens_.expect("entry"));
    } else {
      const Span next = tokens_.peek().span;
      const std::optional<std::string> name = take_qualified_name(tokens_);
      if (!name) return blame(next, error("probe.expected_member"));
      expression.kind = symbol.is(".") ? SyntaxKind::member : SyntaxKind::pointer_member;
      expression.text = *name;
      expression.focus = tokens_.since(next.begin);
    }
    return finish(std::move(expression));
  }

  Result<Expression> primary() {
    const Token& first = tokens_.peek();
    if (first.is("(")) return parenthesised();
    if (first.is("str") && tokens_.peek(1).is("(")) return str();
    if (first.is("within") && tokens_.peek(1).is("(")) return within();
    Expression leaf = start(SyntaxKind::number, first);
    if (first.kind == Token::Kind::number) {
      leaf.number = tokens_.take().number;
    } else if (first.kind == Token::Kind::string) {
      leaf.kind = SyntaxKind::string;
      for (tokens_.take(); tokens_.peek().kind == Token::Kind::string;) leaf.text += tokens_.take().text;
    } else if (first.kind == Token::Kind::dollar) {
      leaf.kind = SyntaxKind::dollar;
      body_.dollar_names.emplace_back(first.text, tokens_.take().span);
    } else if (const std::optional<std::string> name = take_qualified_name(tokens_)) {
      const std::optional<Number> constant = named_constant(*name);
      leaf.kind = constant ? SyntaxKind::number : SyntaxKind::name;
      leaf.number = constant.value_or(Number{});
      leaf.text = *name;
    } else {
      return blame(first.span,
                   first.changes_a_value() ? error("probe.side_effect") : error("probe.expected_value"));
    }
    leaf.focus = tokens_.since(first.span.begin);
    return finish(std::move(leaf));
  }

  Result<Expression> parenthesised() {
    const size_t begin = tokens_.take().span.begin;
    Expression inner = WEFT_TRY(nested(&Parser::conditional));
    WEFT_TRY(tokens_.expect(")"));
    inner.span = tokens_.since(begin);
    return inner;
  }

  Result<Expression> within() {
    Expression test = start(SyntaxKind::within, tokens_.take());
    tokens_.take();
    const Token& first = tokens_.peek();
    const std::optional<std::string> name =
        first.kind == Token::Kind::string ? tokens_.take().text : take_qualified_name(tokens_);
    if (!name || name->empty() || !tokens_.peek().is(")"))
      return blame(tokens_.peek().span, error("probe.within_needs_name"));
    test.text = *name;
    test.focus = tokens_.since(first.span.begin);
    tokens_.take();
    body_.enclosing_functions.insert(*name);
    return finish(std::move(test));
  }

  Result<Expression> str() {
    Expression call = start(SyntaxKind::str, tokens_.take());
    tokens_.take();
    call.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
    if (tokens_.accept(",")) call.operands.push_back(WEFT_TRY(nested(&Parser::conditional)));
    WEFT_TRY(tokens_.expect(")"));
    return finish(std::move(call));
  }

  TokenStream& tokens_;
  const std::set<std::string>& type_names_;
  ProbeBody& body_;
  size_t nesting_ = 0;
};

}  // namespace

Result<Expression> parse_expression(TokenStream& tokens, const std::set<std::string>& type_names,
                                    ProbeBody& body) {
  return Parser(tokens, type_names, body).conditional();
}

}  // namespace weft::lang

#include "lang/type_parser.h"

#include <algorithm>

namespace weft::lang {
namespace {

constexpr std::string_view kTypeWords[] = {"void", "bool",  "_Bool",  "char",   "short",    "int",
                                           "long", "float", "double", "signed", "unsigned", "__int128"};

bool skip_qualifiers(TokenStream& tokens) {
  const size_t start = tokens.position();
  while (tokens.accept("const") || tokens.accept("volatile")) {
  }
  return tokens.position() != start;
}

// Null if the words make no type.
trace::TypeRef type_from_words(std::multiset<std::string_view> words) {
  const bool is_unsigned = words.erase("unsigned") != 0;
  const bool has_sign = words.erase("signed") != 0 || is_unsigned;
  const bool has_int = words.erase("int") != 0;
  const size_t longs = words.erase("long");
  if (words.empty()) return longs <= 2 ? trace::integer_type(longs == 0 ? 4 : 8, !is_unsigned) : nullptr;
  if (words.size() > 1) return nullptr;
  const std::string_view word = *words.begin();
  if (word == "double" && !has_sign && !has_int && longs <= 1) return trace::floating_type(8 + 8 * longs);
  if (longs != 0) return nullptr;
  if (word == "short") return trace::integer_type(2, !is_unsigned);
  if (has_int) return nullptr;
  if (word == "char") return has_sign ? trace::integer_type(1, !is_unsigned) : trace::char_type();
  if (word == "__int128") return trace::integer_type(16, !is_unsigned);
  if (has_sign) return nullptr;
  return word == "float" ? trace::floating_type(4) : word == "void" ? trace::void_type() : trace::bool_type();
}

std::multiset<std::string_view> take_type_words(TokenStream& tokens) {
  std::multiset<std::string_view> words;
  while (std::ranges::any_of(kTypeWords, [&](std::string_view word) { return tokens.peek().is(word); })) {
    words.insert(tokens.take().text);
    skip_qualifiers(tokens);
  }
  return words;
}

// How many tokens the template arguments at the front take; 0 if they are something else.
size_t template_arguments_length(const TokenStream& tokens) {
  if (!tokens.peek().is("<")) return 0;
  int depth = 0;
  for (size_t ahead = 0;; ahead++) {
    const Token& token = tokens.peek(ahead);
    depth += token.is("<") ? 1 : token.is(">") ? -1 : token.is(">>") ? -2 : 0;
    if (depth <= 0) return depth == 0 ? ahead + 1 : 0;
    const bool is_word = token.kind == Token::Kind::name || token.kind == Token::Kind::number;
    constexpr std::string_view kInside[] = {"<", ">", ">>", "::", ",", "*", "&", "-"};
    if (!is_word && std::ranges::none_of(kInside, [&](std::string_view word) { return token.is(word); }))
      return 0;
  }
}

std::string take_spelling(TokenStream& tokens, size_t count) {
  const size_t begin = tokens.peek().span.begin;
  tokens.rewind(tokens.position() + count);
  return tokens.source().spelling(tokens.since(begin));
}

// Leaves the stream anywhere if it fails.
std::optional<ParenthesisedType> take_type(TokenStream& tokens) {
  ParenthesisedType found;
  const size_t begin = tokens.peek().span.begin;
  const bool is_qualified = skip_qualifiers(tokens);
  if (const auto words = take_type_words(tokens); !words.empty()) {
    found.type.builtin = type_from_words(words);
    if (!found.type.builtin) found.type.name = tokens.source().spelling(tokens.since(begin));
  } else {
    const Token& first = tokens.peek();
    const bool is_tag = first.is("struct") || first.is("union") || first.is("enum") || first.is("class");
    if (is_tag && tokens.peek(1).kind == Token::Kind::name) found.type.name = tokens.take().text + " ";
    const std::optional<std::string> name = take_qualified_name(tokens);
    if (!name) return std::nullopt;
    const size_t arguments = template_arguments_length(tokens);
    found.may_be_variable =
        !is_qualified && found.type.name.empty() && arguments == 0 && tokens.peek().is(")");
    found.type.name += *name + (arguments == 0 ? "" : take_spelling(tokens, arguments));
  }
  found.type.span = tokens.since(begin);
  for (skip_qualifiers(tokens); tokens.accept("*"); skip_qualifiers(tokens)) found.type.pointers++;
  return found;
}

}  // namespace

std::optional<std::string> take_qualified_name(TokenStream& tokens) {
  const auto continues = [&](size_t ahead) {
    return tokens.peek(ahead).is("::") && tokens.peek(ahead + 1).kind == Token::Kind::name;
  };
  if (tokens.peek().kind != Token::Kind::name && !continues(0)) return std::nullopt;
  std::string name = continues(0) ? "" : tokens.take().text;
  for (;;) {
    const size_t arguments = template_arguments_length(tokens);
    if (!continues(arguments)) return name;
    if (arguments != 0) name += take_spelling(tokens, arguments);
    name += tokens.take().text;
    name += tokens.take().text;
  }
}

std::optional<ParenthesisedType> take_parenthesised_type(TokenStream& tokens) {
  const size_t start = tokens.position();
  if (!tokens.accept("(")) return std::nullopt;
  std::optional<ParenthesisedType> found = take_type(tokens);
  if (found && tokens.accept(")")) return found;
  tokens.rewind(start);
  return std::nullopt;
}

}  // namespace weft::lang

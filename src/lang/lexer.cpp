#include "lang/lexer.h"

#include <algorithm>
#include <cctype>

#include "lang/literals.h"

namespace weft::lang {
namespace {

constexpr std::string_view kPairs[] = {
    "->", "::", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=", "-=", ".."};
constexpr std::string_view kSingles = "+-*/%&|^~!<>=?:.,;()[]{}@";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_name_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return byte >= 0x80 || std::isalnum(byte) != 0 || letter == '_';
}

size_t end_of_name(std::string_view text, size_t place) {
  while (place < text.size() && is_name_letter(text[place])) place++;
  return place;
}

size_t end_of_number(std::string_view text, size_t begin) {
  const bool is_hex = text.substr(begin).starts_with("0x") || text.substr(begin).starts_with("0X");
  size_t place = begin + 1;
  for (; place < text.size(); place++) {
    const char letter = text[place];
    const bool after_exponent =
        std::tolower(static_cast<unsigned char>(text[place - 1])) == (is_hex ? 'p' : 'e');
    const bool is_sign = after_exponent && (letter == '+' || letter == '-');
    const bool is_separator = letter == '\'' && end_of_name(text, place + 1) > place + 1;
    if (text.substr(place).starts_with("..")) break;
    if (!is_name_letter(letter) && letter != '.' && !is_sign && !is_separator) break;
  }
  return place;
}

// As in `t.0`, and not in `x + .5`.
bool is_dot_of_member(std::string_view text, size_t place) {
  return text[place] == '.' && place > 0 &&
         (is_name_letter(text[place - 1]) || text[place - 1] == ')' || text[place - 1] == ']');
}

Result<Token> read_quoted(const Source& source, size_t begin) {
  const Span span{begin, end_of_quoted(source.text, begin)};
  if (span.end == std::string_view::npos) return source.blame(span, error("probe.unclosed_quote"));
  const auto bytes = unescape(std::string_view(source.text).substr(begin + 1, span.end - begin - 2));
  if (!bytes) return source.blame(span, error("probe.bad_escape"));
  if (source.text[begin] == '"') return Token{.kind = Token::Kind::string, .span = span, .text = *bytes};
  if (bytes->size() != 1) return source.blame(span, error("probe.bad_character_literal"));
  const auto value = static_cast<uint64_t>(int64_t{static_cast<int8_t>(bytes->front())});
  return Token{.kind = Token::Kind::number, .span = span, .number = {trace::integer_type(4, true), value}};
}

Result<Token> read_token(const Source& source, size_t begin) {
  const std::string_view text = source.text;
  const std::string_view rest = text.substr(begin);
  const auto token = [&](Token::Kind kind, size_t from, size_t end) {
    return Token{.kind = kind, .span = {begin, end}, .text = std::string(text.substr(from, end - from))};
  };
  if (rest[0] == '"' || rest[0] == '\'') return read_quoted(source, begin);
  if (is_digit(rest[0]) && begin > 0 && is_dot_of_member(text, begin - 1))
    return token(Token::Kind::name, begin, end_of_name(text, begin));
  if (is_digit(rest[0]) ||
      (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]) && !is_dot_of_member(text, begin))) {
    Token number = token(Token::Kind::number, begin, end_of_number(text, begin));
    const Result<Number> value = parse_number(number.text);
    if (!value) return source.blame(number.span, value.error());
    number.number = *value;
    return number;
  }
  if (is_name_letter(rest[0])) return token(Token::Kind::name, begin, end_of_name(text, begin));
  if (rest[0] == '$' && end_of_name(rest, 1) > 1)
    return token(Token::Kind::dollar, begin + 1, end_of_name(text, begin + 1));
  if (std::ranges::find(kPairs, rest.substr(0, 2)) != std::end(kPairs))
    return token(Token::Kind::symbol, begin, begin + 2);
  if (kSingles.find(rest[0]) != std::string_view::npos) return token(Token::Kind::symbol, begin, begin + 1);
  return source.blame({begin, begin + 1}, error("probe.stray_character"));
}

}  // namespace

bool Token::changes_a_value() const { return is("=") || is("+=") || is("-=") || is("++") || is("--"); }

Result<TokenStream> TokenStream::read(const Source& source, size_t start, size_t end) {
  end = std::min(end, source.text.size());
  TokenStream stream;
  stream.source_ = &source;
  for (size_t place = source.text.find_first_not_of(kBlanks, start); place < end;
       place = source.text.find_first_not_of(kBlanks, stream.tokens_.back().span.end)) {
    stream.tokens_.push_back(WEFT_TRY(read_token(source, place)));
  }
  stream.tokens_.push_back({.span = {end, end}});
  return stream;
}

const Token& TokenStream::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::take() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) position_++;
  return token;
}

bool TokenStream::accept(std::string_view word) {
  if (!peek().is(word)) return false;
  position_++;
  return true;
}

Result<void> TokenStream::expect(std::string_view word) {
  if (!accept(word)) return unexpected({std::string(word)});
  return {};
}

Error TokenStream::unexpected(std::vector<std::string> expected) const {
  const Token& found = peek();
  if (found.changes_a_value()) return source_->blame(found.span, error("probe.side_effect"));
  for (std::string& word : expected) word.insert(0, "`").append("`");
  if (found.kind == Token::Kind::end)
    return source_->blame(found.span, error("probe.ends_early", {{"expected", expected}}));
  return source_->blame(found.span, error("probe.syntax", {{"expected", expected}}));
}

}  // namespace weft::lang

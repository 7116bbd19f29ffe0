// Splits a probe's condition and actions into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lang/syntax.h"

namespace weft::lang {

struct Token {
  enum class Kind : uint8_t { name, dollar, number, string, symbol, end };

  Kind kind = Kind::end;
  Span span;
  std::string text;  // a string's bytes; a $name without its $
  Number number;

  [[nodiscard]] bool is(std::string_view word) const {
    return (kind == Kind::name || kind == Kind::symbol) && text == word;
  }
  [[nodiscard]] bool changes_a_value() const;
};

class TokenStream {
 public:
  // `source` outlives the stream.
  static Result<TokenStream> read(const Source& source, size_t start, size_t end = std::string::npos);

  [[nodiscard]] const Source& source() const { return *source_; }
  [[nodiscard]] const Token& peek(size_t ahead = 0) const;
  [[nodiscard]] size_t position() const { return position_; }
  void rewind(size_t position) { position_ = position; }
  // From `begin` to the end of the last token taken.
  [[nodiscard]] Span since(size_t begin) const { return {begin, tokens_[position_ - 1].span.end}; }

  const Token& take();
  bool accept(std::string_view word);
  Result<void> expect(std::string_view word);
  // The error for a next token that is none of `expected`.
  [[nodiscard]] Error unexpected(std::vector<std::string> expected) const;

 private:
  const Source* source_ = nullptr;
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace weft::lang

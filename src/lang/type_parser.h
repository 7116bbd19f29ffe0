// Reads the names of types and of qualified variables.
#pragma once

#include <optional>
#include <string>

#include "lang/lexer.h"

namespace weft::lang {

// `a`, `::a` or `a::b`, with template arguments where `::` follows them. Takes nothing if there is none.
std::optional<std::string> take_qualified_name(TokenStream& tokens);

struct ParenthesisedType {
  TypeName type;
  bool may_be_variable = false;  // it is a bare name
};

// Takes `(TYPE)` if the next tokens can be read so, and otherwise nothing.
std::optional<ParenthesisedType> take_parenthesised_type(TokenStream& tokens);

}  // namespace weft::lang

// C's expression grammar, without side effects.
#pragma once

#include <set>
#include <string>

#include "lang/lexer.h"

namespace weft::lang {

// Adds the $names and the ambiguous names that it meets to `body`.
Result<Expression> parse_expression(TokenStream& tokens, const std::set<std::string>& type_names,
                                    ProbeBody& body);

}  // namespace weft::lang

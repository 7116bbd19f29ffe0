// The values of the symbols in a USDT site's operands.
#pragma once

#include "symbols/frame.h"
#include "symbols/scope.h"

namespace weft::symbols {

// `word` is a name, maybe with a relocation such as `@tpoff`. Null if the file does not tell.
TermRef value_of_operand_symbol(const Frame& frame, const Scope& scope, std::string_view word);

}  // namespace weft::symbols

// The arguments of a USDT site, which its note spells in assembler syntax: `-4@%edi 8@16(%rbp)`, or in
// Intel's, `-4@edi 8@QWORD PTR 16[rbp]`.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "symbols/terms.h"

namespace weft::symbols {

// Of a word such as `name` or `name@tpoff`. Null for a symbol that cannot be found.
using SymbolValue = std::function<TermRef(std::string_view name)>;

// Named $arg0 and so on. One that cannot be understood is `unsupported`.
std::vector<Variable> parse_usdt_arguments(std::string_view text, const SymbolValue& value_of);

}  // namespace weft::symbols

// The arguments of a USDT site, which its note spells in assembler syntax: `-4@%edi 8@16(%rbp)`.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "symbols/terms.h"

namespace weft::symbols {

// Null for a symbol that cannot be found.
using SymbolAddress = std::function<TermRef(std::string_view name)>;

// Named $arg0 and so on. One that cannot be understood is `unsupported`.
std::vector<Variable> parse_usdt_arguments(std::string_view text, const SymbolAddress& address_of);

}  // namespace weft::symbols

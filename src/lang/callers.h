// `$caller`, and its comparison with a function.
#pragma once

#include <map>

#include "lang/syntax.h"
#include "lang/value.h"
#include "symbols/scope.h"

namespace weft::lang {

// Scope::code_of() for the sites of one process, by name.
using CodeByFunction = std::map<std::string, std::optional<std::vector<RuntimeRange>>>;

bool is_caller(const Expression& expression);
// The NAME or "NAME" of `$caller == NAME`, of `!=`, and of their mirror images. Else null.
const Expression* name_compared_with_caller(const Expression& comparison);
// All of those in a probe.
std::vector<std::string> names_compared_with_caller(const ProbeBody& body);

// `return_slot` is where the real function's return address is stored.
Value caller_value(const symbols::Scope& scope, const NodeRef& return_slot);
// 1 if the caller goes by that name, which `code` does; else 0.
NodeRef is_called_from(const symbols::Scope& scope, const NodeRef& return_slot, const std::string& function,
                       std::span<const RuntimeRange> code);
// 1 if the return address leads into the code, which is sorted.
NodeRef returns_into(const NodeRef& address, std::span<const RuntimeRange> code);
// The plain address in a word of trace/code_word.h.
NodeRef address_in_word(const NodeRef& word);

}  // namespace weft::lang

// Turns the locations that debug information gives into values.
#pragma once

#include <functional>

#include "lang/value.h"
#include "symbols/location.h"

namespace weft::lang {

// Given a computation at the function's entry, gives what it was by the time of the site.
using Recall = std::function<NodeRef(NodeRef at_entry)>;

// An empty `recall` means that the site is the entry. What is too large or malformed is `unsupported`.
NodeRef node_of_term(const symbols::TermRef& term, const Recall& recall);
Value value_of_variable(const symbols::Variable& variable, const Recall& recall);

}  // namespace weft::lang

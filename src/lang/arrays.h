// Arrays that are not C's plain ones: those with other bounds, strides or order, or with a run-time length.
#pragma once

#include "lang/conversions.h"

namespace weft::lang {

// Whether an index must go through subscript().
bool has_own_subscripts(const Value& array_or_pointer);
// Takes the subscripts in the source's order and within the source's bounds.
Value subscript(const Value& array_or_pointer, const NodeRef& index);

// For an array with dimensions: how many bytes its elements take. It fails unless they lie one after another.
NodeRef dynamic_size_of(const Value& array);

}  // namespace weft::lang

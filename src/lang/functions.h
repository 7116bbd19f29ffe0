// The probe language's own functions, other than str(). The errors do not yet say where they are.
#pragma once

#include <span>

#include "lang/conversions.h"

namespace weft::lang {

// Nothing if there is no such function.
std::optional<size_t> argument_count_of(std::string_view function);
Result<Value> apply_function(std::string_view function, std::span<const Value> arguments);

// For a comparison with typeof(): the literal as the compiler would have mangled it.
Result<Value> as_type_name(const Value& literal);

}  // namespace weft::lang

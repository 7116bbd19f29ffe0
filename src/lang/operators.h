// C's operators on numbers and pointers. The errors do not yet say where they are.
#pragma once

#include <string_view>

#include "lang/conversions.h"

namespace weft::lang {

// + - ~ !
Result<Scalar> apply_unary(std::string_view symbol, const Scalar& operand);
Result<Scalar> apply_binary(std::string_view symbol, const Scalar& left, const Scalar& right);
Result<Scalar> apply_conditional(const Scalar& condition, const Scalar& if_true, const Scalar& if_false);
Result<Scalar> apply_cast(const Scalar& operand, const trace::TypeRef& to);

}  // namespace weft::lang

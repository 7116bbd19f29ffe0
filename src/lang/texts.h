// Which values are strings, and where their text is.
#pragma once

#include <optional>
#include <string>

#include "lang/conversions.h"

namespace weft::lang {

struct Text {
  NodeRef address;
  NodeRef length;  // null if only a NUL ends it
  bool exact_length = false;
};

// Empty unless the value is a string whose text is in memory.
std::optional<Text> text_of(const Value& value);

Value literal_value(const std::string& text);
// For `c ? "a" : "b"`, which has no address to choose. Empty unless both are character arrays without one.
std::optional<Value> choose_literal(const NodeRef& condition, const Value& if_true, const Value& if_false);
// str(pointer) and str(pointer, length).
Result<Value> str_value(const Value& pointer, const std::optional<Scalar>& length);

// Whether an operator on this value must be a comparison of texts.
bool compares_as_text(const Value& value);
// 0 or 1. One of the two must be a literal.
Result<NodeRef> texts_equal(const Value& left, const Value& right);

}  // namespace weft::lang

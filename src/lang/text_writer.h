// Texts that a probe makes in a buffer of its own.
#pragma once

#include "lang/ir_builder.h"

namespace weft::lang {

// The string that is in a buffer, with its length before it.
Value buffered_text(const NodeRef& address);
// Empty unless the value is a string. One that is not in memory is put into a buffer.
std::optional<Text> text_in_memory(const Value& value);
// fold(text).
Value folded(const Text& text);

}  // namespace weft::lang

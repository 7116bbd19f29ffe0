// The values of C's literals, and of durations.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lang/syntax.h"

namespace weft::lang {

Result<Number> parse_number(std::string_view spelling);
// Digits and nothing else, within 64 bits.
std::optional<uint64_t> parse_digits(std::string_view digits, int base);
// The bytes that the text between two quotes stands for.
std::optional<std::string> unescape(std::string_view text);

}  // namespace weft::lang

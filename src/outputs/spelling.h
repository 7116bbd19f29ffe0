// How numbers and weft's own enumerations are written, in text and in JSON alike.
#pragma once

#include <string>
#include <string_view>

#include "analysis/field_value.h"
#include "trace/items.h"

namespace weft::outputs {

constexpr uint64_t kNsPerSecond = 1'000'000'000;

void append_integer(std::string& out, analysis::Int128 value);
// `bits` are what FieldValue::integer gave.
void append_integer(std::string& out, analysis::Uint128 bits, bool is_signed);
void append_hex(std::string& out, analysis::Uint128 value);
// The fewest digits that read back as the same value; or nan, inf or -inf.
void append_floating(std::string& out, const analysis::Floating& value);
// To four digits, with a unit: "850ns", "1.234ms".
void append_duration(std::string& out, analysis::Int128 nanoseconds);

std::string duration_text(analysis::Int128 nanoseconds);
std::string hexadecimal_digits(ByteView bytes);
// `size` is 4 or 16.
std::string ip_address_text(analysis::Uint128 bytes, size_t size);
// From the name in a std::type_info.
std::string demangled_type(std::string_view mangled);
// A function's name for a terminal. If it is long, its template arguments are folded, the innermost first.
std::string function_text(std::string_view name);
// "1 site", "2 sites".
std::string counted(uint64_t count, std::string_view noun);

std::string_view name_of(trace::AggregateKind kind);
std::string_view name_of(trace::Method method);
std::string_view name_of(trace::ValueStatus status);

}  // namespace weft::outputs

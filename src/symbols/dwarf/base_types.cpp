#include "symbols/dwarf/base_types.h"

#include <algorithm>
#include <array>
#include <bit>

#include "symbols/dwarf/attributes.h"

namespace weft::symbols {
namespace {

// Only its name tells x87's format from IEEE's quadruple precision, which has the same size.
constexpr std::array<std::string_view, 5> kX87Names = {"long double", "_Float64x", "__float80",
                                                       "real(kind=10)", "long_long_float"};
// Clang calls all its complex types the same.
constexpr std::array<std::string_view, 4> kComplexX87Names = {"complex long double", "complex _Float64x",
                                                              "complex(kind=10)", "complex"};

std::optional<trace::Type> complex_number(std::string_view name, uint64_t size) {
  const bool is_x87 = size == 32 && std::ranges::count(kComplexX87Names, name) != 0;
  if (size != 8 && size != 16 && !is_x87) return std::nullopt;
  const trace::TypeRef part = trace::floating_type(size / 2);
  return trace::Type{.kind = trace::TypeKind::structure,
                     .size = size,
                     .members = {{"real", part, 0}, {"imag", part, size * 4}}};
}

}  // namespace

std::optional<trace::Type> base_type(const Die& die) {
  const std::optional<int64_t> stated_size = constant_of(die, DW_AT_byte_size);
  if (!stated_size || !has_only(die, {DW_AT_byte_size, DW_AT_bit_size, DW_AT_encoding})) return std::nullopt;
  const auto size = static_cast<uint64_t>(*stated_size);
  // The bits beside a narrower number may hold anything. Clang does not say how many a _BitInt has.
  if (die.has_own(DW_AT_bit_size) && die.number(DW_AT_bit_size) != size * 8) return std::nullopt;
  if (die.name().ends_with("_BitInt")) return std::nullopt;
  const uint64_t encoding = die.number(DW_AT_encoding).value_or(0);
  if (encoding == DW_ATE_complex_float) return complex_number(die.name(), size);
  if (size == 0) return trace::Type{.kind = trace::TypeKind::structure};
  if (size > 16 || !std::has_single_bit(size)) return std::nullopt;
  switch (encoding) {
    case DW_ATE_boolean:
      return trace::Type{.kind = trace::TypeKind::boolean, .size = size};
    case DW_ATE_float:
      if (size != 4 && size != 8 && (size != 16 || std::ranges::count(kX87Names, die.name()) == 0)) break;
      return *trace::floating_type(size);
    case DW_ATE_signed_char:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
    case DW_ATE_UCS:
    case DW_ATE_ASCII:
      return *trace::integer_type(size, encoding == DW_ATE_signed_char);
    case DW_ATE_signed:
    case DW_ATE_unsigned:
    case DW_ATE_address:
      return trace::Type{
          .kind = trace::TypeKind::integer, .size = size, .is_signed = encoding == DW_ATE_signed};
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace weft::symbols

#include "symbols/usdt_arguments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace weft::symbols {
namespace {

using Kind = Term::Kind;

constexpr size_t kLongestOperand = 1024;
constexpr std::array<std::string_view, 8> kByteRegisters = {"al",  "cl",  "dl",  "bl",
                                                            "spl", "bpl", "sil", "dil"};
constexpr std::array<std::string_view, 4> kHighByteRegisters = {"ah", "ch", "dh", "bh"};

// Removes and returns the text up to the separator, and removes that too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::optional<uint64_t> parse_number(std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x");
  if (is_hexadecimal) text.remove_prefix(2);
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value, is_hexadecimal ? 16 : 10);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

bool names_register(std::string_view name, size_t number) {
  const std::string_view full = kRegisterNames[number];
  if (number >= kByteRegisters.size()) {
    return name == full || (name.starts_with(full) && name.size() == full.size() + 1 &&
                            std::string_view("dwb").find(name.back()) != std::string_view::npos);
  }
  return name == full || name == full.substr(1) || name == kByteRegisters[number] ||
         (name.starts_with('e') && name.substr(1) == full.substr(1));
}

TermRef parse_register(std::string_view text) {
  if (!text.starts_with('%')) return nullptr;
  text.remove_prefix(1);
  if (text.starts_with("xmm")) {
    const auto number = parse_number(text.substr(3));
    return number && *number < 16 ? terms::leaf(Kind::vector_low, *number) : nullptr;
  }
  for (size_t number = 0; number < kRegisterNames.size(); number++) {
    if (names_register(text, number)) return terms::leaf(Kind::reg, number);
    if (number < kHighByteRegisters.size() && text == kHighByteRegisters[number]) {
      return terms::binary(Kind::shift_right_unsigned, terms::leaf(Kind::reg, number), terms::constant(8));
    }
  }
  return nullptr;
}

TermRef combine(Kind kind, const TermRef& left, const TermRef& right) {
  return left != nullptr && right != nullptr ? terms::binary(kind, left, right) : nullptr;
}

// Numbers and symbols, added and subtracted.
TermRef parse_sum(std::string_view text, const SymbolAddress& address_of) {
  TermRef sum = terms::constant(0);
  while (!text.empty()) {
    const Kind sign = text.starts_with('-') ? Kind::subtract : Kind::add;
    if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
    const std::string_view word = text.substr(0, text.find_first_of("+-"));
    text.remove_prefix(word.size());
    const auto number = parse_number(word);
    sum = combine(sign, sum, number ? terms::constant(*number) : address_of(word));
  }
  return sum;
}

// DISPLACEMENT(BASE,INDEX,SCALE), with any of them left out.
TermRef parse_address(std::string_view text, const SymbolAddress& address_of) {
  // The address of `name@tpoff` already has the thread pointer in it.
  if (text.starts_with("%fs:") && text.find('@') != std::string_view::npos) text.remove_prefix(4);
  const std::string_view displacement = take_until(text, '(');
  TermRef address = parse_sum(displacement, address_of);
  std::string_view inside = take_until(text, ')');
  const std::string_view base = take_until(inside, ',');
  const std::string_view index = take_until(inside, ',');
  if (base == "%rip")
    return displacement.find_first_not_of("+-0123456789") != std::string_view::npos ? address : nullptr;
  if (displacement.find('@') != std::string_view::npos && !base.empty()) return nullptr;
  if (!base.empty()) address = combine(Kind::add, parse_register(base), address);
  if (index.empty()) return address;
  const TermRef scale = terms::constant(parse_number(inside).value_or(1));
  return combine(Kind::add, address, combine(Kind::multiply, parse_register(index), scale));
}

Pieces parse_operand(std::string_view text, uint64_t bit_size, const SymbolAddress& address_of) {
  if (text.empty() || text.size() > kLongestOperand) return unsupported(bit_size);
  if (text.starts_with('$')) return in_value(parse_sum(text.substr(1), address_of), bit_size);
  if (text.starts_with('%') && text.find(':') == std::string_view::npos)
    return in_value(parse_register(text), bit_size);
  const TermRef address = parse_address(text, address_of);
  return address != nullptr ? in_memory(address, bit_size) : unsupported(bit_size);
}

// A size in bytes, with `-` before it for a signed number, or `f` after it for a float.
trace::TypeRef parse_type(std::string_view text) {
  const bool is_signed = text.starts_with('-');
  const bool is_floating = text.ends_with('f');
  if (is_signed) text.remove_prefix(1);
  if (is_floating) text.remove_suffix(1);
  const uint64_t size = parse_number(text).value_or(0);
  if (size > 16 || !std::has_single_bit(size) || (is_floating && size < 4)) return nullptr;
  if (is_floating) return trace::floating_type(size);
  trace::Type type = *trace::integer_type(size, is_signed);
  type.kind = trace::TypeKind::integer;
  return std::make_shared<const trace::Type>(std::move(type));
}

}  // namespace

std::vector<Variable> parse_usdt_arguments(std::string_view text, const SymbolAddress& address_of) {
  std::vector<Variable> arguments;
  while (!text.empty()) {
    std::string_view operand = take_until(text, ' ');
    if (operand.empty()) continue;
    trace::TypeRef type = parse_type(operand.substr(0, operand.find('@')));
    if (type != nullptr && operand.find('@') != std::string_view::npos) {
      take_until(operand, '@');
    } else {
      type = trace::integer_type(8, true);
    }
    Pieces pieces = parse_operand(operand, type->size * 8, address_of);
    arguments.push_back({"$arg" + std::to_string(arguments.size()), type, std::move(pieces)});
  }
  return arguments;
}

}  // namespace weft::symbols

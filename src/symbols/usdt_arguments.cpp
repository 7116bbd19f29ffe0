#include "symbols/usdt_arguments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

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

// With or without its `%`.
TermRef parse_register(std::string_view text) {
  if (text.starts_with('%')) text.remove_prefix(1);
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

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

class OperandReader {
 public:
  OperandReader(const SymbolValue& value_of, bool is_intel) : value_of_(value_of), is_intel_(is_intel) {}

  Pieces read(std::string_view text, uint64_t bit_size) {
    if (text.empty() || text.size() > kLongestOperand) return unsupported(bit_size);
    bool is_memory = text.find_first_of("[(:") != std::string_view::npos;
    if (const size_t size_end = text.find(" PTR "); size_end != std::string_view::npos) {
      text.remove_prefix(size_end + std::string_view(" PTR ").size());
      is_memory = true;
    }
    if (take_prefix(text, "$") || take_prefix(text, "OFFSET FLAT:") || take_prefix(text, "offset "))
      return in_value(sum(text), bit_size);
    if (!is_memory && (text.starts_with('%') || (is_intel_ && parse_register(text) != nullptr)))
      return in_value(parse_register(text), bit_size);
    if (!is_memory && is_intel_ && parse_number(text.substr(text.starts_with('-') ? 1 : 0)))
      return in_value(sum(text), bit_size);
    const TermRef address = address_in(text);
    return address != nullptr ? in_memory(address, bit_size) : unsupported(bit_size);
  }

 private:
  // The assembler turns `name(%rip)` into the name's address. A number there would need the site's.
  TermRef address_in(std::string_view text) {
    const bool is_thread_local = take_prefix(text, is_intel_ ? "fs:" : "%fs:");
    take_prefix(text, "ds:");
    const TermRef address = is_intel_ ? sum(text) : att_address(text);
    if (has_rip_ && !has_symbol_) return nullptr;
    return is_thread_local ? combine(Kind::add, terms::leaf(Kind::thread_pointer), address) : address;
  }

  // DISPLACEMENT(BASE,INDEX,SCALE), with any of them left out.
  TermRef att_address(std::string_view text) {
    TermRef address = sum(take_until(text, '('));
    std::string_view inside = take_until(text, ')');
    const std::string_view base = take_until(inside, ',');
    const std::string_view index = take_until(inside, ',');
    if (!base.empty()) address = combine(Kind::add, word(base), address);
    if (index.empty()) return address;
    const TermRef scale = terms::constant(parse_number(inside).value_or(1));
    return combine(Kind::add, address, combine(Kind::multiply, word(index), scale));
  }

  // Products, added and subtracted. Intel's brackets add what is in them.
  TermRef sum(std::string_view text) {
    TermRef total = terms::constant(0);
    Kind sign = Kind::add;
    while (!text.empty()) {
      const size_t end = std::min(text.find_first_of("+-[] "), text.size());
      if (end == 0 && text.starts_with('-')) sign = sign == Kind::add ? Kind::subtract : Kind::add;
      if (end != 0 && !text.starts_with("offset "))
        total = combine(std::exchange(sign, Kind::add), total, product(text.substr(0, end)));
      text.remove_prefix(std::max<size_t>(end, 1));
    }
    return total;
  }

  TermRef product(std::string_view text) {
    const TermRef first = word(take_until(text, '*'));
    return text.empty() ? first : combine(Kind::multiply, first, word(text));
  }

  TermRef word(std::string_view text) {
    if (const auto number = parse_number(text)) return terms::constant(*number);
    if (text == (is_intel_ ? "rip" : "%rip")) {
      has_rip_ = true;
      return terms::constant(0);
    }
    if (TermRef reg = is_intel_ || text.starts_with('%') ? parse_register(text) : nullptr) return reg;
    has_symbol_ = true;
    return value_of_(text);
  }

  const SymbolValue& value_of_;
  bool is_intel_;
  bool has_rip_ = false;
  bool has_symbol_ = false;
};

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

// With its `@`. Empty if the word does not start with one.
std::string_view size_prefix_of(std::string_view word) {
  const size_t end = word.find_first_not_of("-0123456789f");
  const bool has_size = end != std::string_view::npos && word[end] == '@' &&
                        word.substr(0, end).find_first_of("0123456789") <= 1 && !word.starts_with('f');
  return word.substr(0, has_size ? end + 1 : 0);
}

// Intel's operands have blanks in them, so each runs to the next size. The oldest notes have no sizes.
std::string_view take_operand(std::string_view& text, bool is_intel) {
  size_t end = text.find(' ');
  while (is_intel && !size_prefix_of(text).empty() && end != std::string_view::npos &&
         size_prefix_of(text.substr(end + 1)).empty())
    end = text.find(' ', end + 1);
  const std::string_view operand = text.substr(0, end);
  text.remove_prefix(std::min(text.size(), operand.size() + 1));
  return operand.substr(0, operand.find_last_not_of(' ') + 1);
}

}  // namespace

std::vector<Variable> parse_usdt_arguments(std::string_view text, const SymbolValue& value_of) {
  const bool is_intel = text.find_first_of("%$") == std::string_view::npos;
  std::vector<Variable> arguments;
  while (!text.empty()) {
    std::string_view operand = take_operand(text, is_intel);
    if (operand.empty()) continue;
    const std::string_view size = size_prefix_of(operand);
    operand.remove_prefix(size.size());
    const trace::TypeRef plain = trace::integer_type(8, true);
    const trace::TypeRef type = size.empty() ? plain : parse_type(size.substr(0, size.size() - 1));
    arguments.push_back({"$arg" + std::to_string(arguments.size()), type != nullptr ? type : plain,
                         type != nullptr ? OperandReader(value_of, is_intel).read(operand, type->size * 8)
                                         : unsupported(64)});
  }
  return arguments;
}

}  // namespace weft::symbols

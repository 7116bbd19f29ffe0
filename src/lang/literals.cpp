#include "lang/literals.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>

namespace weft::lang {
namespace {

struct Unit {
  std::string_view suffix;
  uint64_t nanoseconds;
};

constexpr Unit kUnits[] = {
    {"ns", 1}, {"us", 1'000}, {"\u00b5s", 1'000}, {"ms", 1'000'000}, {"s", 1'000'000'000}};
constexpr std::string_view kIntegerSuffixes[] = {"", "u", "l", "ul", "lu", "ll", "ull", "llu"};

template <typename Float>
Result<Float> parse_float(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  if (is_hex) text.remove_prefix(2);
  Float value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value,
                                             is_hex ? std::chars_format::hex : std::chars_format::general);
  if (status == std::errc::result_out_of_range) return error("probe.number_out_of_range");
  if (status != std::errc() || end != text.data() + text.size()) return error("probe.bad_number");
  return value;
}

Result<Number> parse_floating(std::string_view text) {
  if (text.ends_with('f')) {
    const float value = WEFT_TRY(parse_float<float>(text.substr(0, text.size() - 1)));
    return Number{trace::floating_type(4), std::bit_cast<uint32_t>(value)};
  }
  const double value = WEFT_TRY(parse_float<double>(text));
  return Number{trace::floating_type(8), std::bit_cast<uint64_t>(value)};
}

Result<Number> parse_duration(std::string_view amount, const Unit& unit) {
  // A long double holds every 64-bit integer exactly.
  const long double nanoseconds = std::round(WEFT_TRY(parse_float<long double>(amount)) * unit.nanoseconds);
  if (nanoseconds > INT64_MAX) return error("probe.number_out_of_range");
  return Number{trace::integer_type(8, true), static_cast<uint64_t>(nanoseconds), true};
}

// The first type that holds the value. Unless nothing else does, a decimal number is signed.
trace::TypeRef type_of_integer(uint64_t value, std::string_view suffix, bool is_decimal) {
  const bool is_unsigned = suffix.find('u') != std::string_view::npos;
  if (suffix.find('l') == std::string_view::npos) {
    if (!is_unsigned && value <= INT32_MAX) return trace::integer_type(4, true);
    if ((is_unsigned || !is_decimal) && value <= UINT32_MAX) return trace::integer_type(4, false);
  }
  return trace::integer_type(8, !is_unsigned && value <= INT64_MAX);
}

Result<Number> parse_integer(std::string_view text) {
  const std::string_view suffix = text.substr(text.find_last_not_of("ul") + 1);
  text.remove_suffix(suffix.size());
  const int base = text.starts_with("0x") ? 16 : text.starts_with("0b") ? 2 : text.starts_with('0') ? 8 : 10;
  if (base == 16 || base == 2) text.remove_prefix(2);
  const std::string_view digits = std::string_view("0123456789abcdef").substr(0, static_cast<size_t>(base));
  if (text.empty() || text.find_first_not_of(digits) != std::string_view::npos ||
      std::ranges::find(kIntegerSuffixes, suffix) == std::end(kIntegerSuffixes))
    return error("probe.bad_number");
  const std::optional<uint64_t> value = parse_digits(text, base);
  if (!value) return error("probe.number_out_of_range");
  return Number{type_of_integer(*value, suffix, base == 10), *value};
}

// Takes one escape, whose backslash is gone already, from the front of `text`.
std::optional<char> take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "abefnrtv\\'\"?";
  constexpr std::string_view kMeanings = "\a\b\033\f\n\r\t\v\\'\"?";
  if (text.empty()) return std::nullopt;
  if (const size_t simple = kLetters.find(text.front()); simple != std::string_view::npos) {
    text.remove_prefix(1);
    return kMeanings[simple];
  }
  const bool is_hex = text.starts_with('x');
  if (is_hex) text.remove_prefix(1);
  const std::string_view digits = is_hex ? text : text.substr(0, 3);
  uint8_t value = 0;
  const auto [end, status] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, is_hex ? 16 : 8);
  if (status != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(end - digits.data()));
  return static_cast<char>(value);
}

}  // namespace

std::optional<uint64_t> parse_digits(std::string_view digits, int base) {
  uint64_t value = 0;
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (status != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

Result<Number> parse_number(std::string_view spelling) {
  std::string lowered;
  for (const char letter : spelling)
    if (letter != '\'') lowered += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::string_view text = lowered;
  for (const Unit& unit : kUnits)
    if (text.ends_with(unit.suffix))
      return parse_duration(text.substr(0, text.size() - unit.suffix.size()), unit);
  const bool is_floating = text.find_first_of(text.starts_with("0x") ? "p" : ".e") != std::string_view::npos;
  return is_floating ? parse_floating(text) : parse_integer(text);
}

std::optional<std::string> unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    std::optional<char> letter = text.front();
    text.remove_prefix(1);
    if (letter == '\\') letter = take_escape(text);
    if (!letter) return std::nullopt;
    bytes += *letter;
  }
  return bytes;
}

}  // namespace weft::lang

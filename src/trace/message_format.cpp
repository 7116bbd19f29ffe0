#include "trace/message_format.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace weft::trace {
namespace {

class ConversionReader {
 public:
  ConversionReader(std::string_view after_percent, size_t next_value)
      : rest_(after_percent), next_value_(next_value) {}

  std::optional<Conversion> read() {
    const std::optional<size_t> position = explicit_position();
    Conversion conversion;
    for (const char flag : take_all_of("-+ #0'")) {
      if (flag != '\'' && conversion.flags.find(flag) == std::string::npos) conversion.flags += flag;
    }
    conversion.width = amount();
    if (accept('.')) conversion.precision = amount().value_or(Conversion::Amount{});
    const std::string_view length = take_all_of("hlLqjzt");
    if (!length.empty()) conversion.integer_size = length == "hh" ? 1 : length == "h" ? 2 : 8;
    if (rest_.empty() || kLetters.find(rest_.front()) == std::string_view::npos) return std::nullopt;
    conversion.letter = rest_.front();
    rest_.remove_prefix(1);
    conversion.value = position ? *position : next_value_++;
    return conversion;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] size_t next_value() const { return next_value_; }

 private:
  static constexpr std::string_view kLetters = "diouxXcspnfFeEgGaAv";

  bool accept(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_all_of(std::string_view characters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::optional<size_t> number() {
    const std::string_view digits = take_all_of("0123456789");
    if (digits.empty()) return std::nullopt;
    size_t value = SIZE_MAX;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  }

  // POSIX's `2$`.
  std::optional<size_t> explicit_position() {
    const std::string_view start = rest_;
    if (const std::optional<size_t> position = number(); position && accept('$')) return *position - 1;
    rest_ = start;
    return std::nullopt;
  }

  std::optional<Conversion::Amount> amount() {
    if (accept('*')) {
      const std::optional<size_t> position = explicit_position();
      return Conversion::Amount{position ? *position : next_value_++, true};
    }
    const std::optional<size_t> given = number();
    return given ? std::optional(Conversion::Amount{*given}) : std::nullopt;
  }

  std::string_view rest_;
  size_t next_value_;
};

}  // namespace

std::vector<FormatPart> parse_message_format(std::string_view format) {
  std::vector<FormatPart> parts(1);
  for (size_t next_value = 0; !format.empty();) {
    const char first = format.front();
    const bool is_escaped = format.starts_with("%%");
    format.remove_prefix(is_escaped ? 2 : 1);
    ConversionReader reader(format, next_value);
    parts.back().conversion = first == '%' && !is_escaped ? reader.read() : std::nullopt;
    if (!parts.back().conversion) {
      parts.back().text += first;
      continue;
    }
    format = reader.rest();
    next_value = reader.next_value();
    parts.emplace_back();
  }
  return parts;
}

}  // namespace weft::trace

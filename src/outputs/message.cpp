#include "outputs/message.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "analysis/field_value.h"
#include "base/text.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

constexpr int64_t kWidestConversion = 512;
constexpr size_t kLongestMessage = 16 << 10;

class MessageWriter {
 public:
  MessageWriter(std::span<const trace::Field> fields, ByteView record, CodeNames names)
      : fields_(fields), record_(record), names_(names) {}

  std::string write(std::span<const trace::FormatPart> format) {
    for (const trace::FormatPart& part : format) {
      out_ += part.text;
      if (part.conversion) convert(*part.conversion);
      if (out_.size() > kLongestMessage) return out_.substr(0, kLongestMessage) + "...";
    }
    return std::move(out_);
  }

 private:
  void convert(const trace::Conversion& conversion) {
    if (conversion.letter == 'n') return;
    if (conversion.value >= fields_.size()) return note("no value");
    const analysis::FieldValue value(fields_[conversion.value], record_);
    if (value.slot().is_missing()) return note(name_of(value.slot().status));
    flags_ = conversion.flags;
    width_ = amount(conversion.width).value_or(0);
    precision_ = amount(conversion.precision).value_or(-1);
    if (conversion.letter == 'v') return write_any(value);
    if (conversion.letter == 's') return write_text(value);
    if (std::string_view("fFeEgGaA").find(conversion.letter) != std::string_view::npos)
      return write_floating(value, conversion.letter);
    const std::optional<uint64_t> bits = integer_of(value);
    return bits ? write_integer(*bits, conversion) : note("wrong type");
  }

  // A string has no quotes, and a stack is one line.
  void write_any(const analysis::FieldValue& value) {
    const trace::Type& type = *value.field().type;
    if (value.field().slot.encoding == trace::Encoding::string && type.style == trace::Style::plain)
      return write_text(value);
    if (value.whole().is_char_array() && value.field().slot.encoding == trace::Encoding::bytes &&
        type.element->is_signed) {
      const std::string_view text = as_text(value.slot().bytes);
      return pad(text.substr(0, text.find('\0')));
    }
    std::string text;
    append_text_value(text, value, names_);
    std::string_view separator;
    for (const std::string_view line : split(text, "\n"))
      out_.append(std::exchange(separator, " < ")) +=
          line.substr(std::min(line.size(), line.find_first_not_of(' ')));
  }

  static bool is_plain(const analysis::FieldValue& value) {
    return !value.slot().is_missing() && value.field().slot.encoding == trace::Encoding::bytes &&
           value.field().type->size - 1 < sizeof(uint64_t) &&
           value.presence(value.whole()) == analysis::Presence::present;
  }

  static std::optional<uint64_t> integer_of(const analysis::FieldValue& value) {
    if (!is_plain(value) || value.field().type->kind == trace::TypeKind::floating) return std::nullopt;
    return static_cast<uint64_t>(value.integer(value.whole()));
  }

  [[nodiscard]] std::optional<int> amount(const std::optional<trace::Conversion::Amount>& given) const {
    if (!given) return std::nullopt;
    if (!given->is_in_value) return static_cast<int>(std::min<size_t>(given->number, kWidestConversion));
    if (given->number >= fields_.size()) return std::nullopt;
    const std::optional<uint64_t> bits = integer_of({fields_[given->number], record_});
    if (!bits) return std::nullopt;
    return static_cast<int>(std::clamp(static_cast<int64_t>(*bits), -kWidestConversion, kWidestConversion));
  }

  void write_text(const analysis::FieldValue& value) {
    const bool is_string = value.field().slot.encoding == trace::Encoding::string;
    const std::optional<analysis::SlotValue> text =
        is_string ? value.slot() : value.inner_string(value.whole());
    if (!is_string && integer_of(value) == 0) return pad("(null)");
    if (!text) return note("wrong type");
    if (text->is_missing()) return note(name_of(text->status));
    const std::string_view shown = as_text(text->bytes).substr(0, static_cast<size_t>(precision_));
    pad(shown);
    if (text->is_truncated() && std::ssize(shown) != precision_) out_ += "...";
  }

  void write_floating(const analysis::FieldValue& value, char letter) {
    const bool is_floating = is_plain(value) && value.field().type->kind == trace::TypeKind::floating;
    const std::optional<analysis::Floating> number =
        is_floating ? value.floating(value.whole()) : std::nullopt;
    if (!number) return note("wrong type");
    print(std::string(1, letter), std::visit([](auto it) { return static_cast<double>(it); }, *number));
  }

  void write_integer(uint64_t bits, const trace::Conversion& conversion) {
    const size_t unused = 64 - 8 * conversion.integer_size;
    if (conversion.letter == 'c') return pad(std::string(1, static_cast<char>(bits)));
    if (conversion.letter == 'p') {
      std::string address = bits == 0 ? "(nil)" : "";
      if (bits != 0) append_hex(address, bits);
      return pad(address);
    }
    if (conversion.letter == 'd' || conversion.letter == 'i')
      return print("ld", static_cast<long>(bits << unused) >> unused);
    print({'l', conversion.letter}, bits << unused >> unused);
  }

  // All that snprintf gets has been checked: known flags, bounded amounts, and a letter that fits the number.
  void print(const std::string& ending, auto number) {
    std::array<char, 2 * kWidestConversion> digits{};
    const std::string specification = "%" + flags_ + "*.*" + ending;
    std::snprintf(digits.data(), digits.size(), specification.c_str(), width_, precision_, number);
    out_ += digits.data();
  }

  void pad(std::string_view text) {
    const auto width = static_cast<size_t>(std::abs(width_));
    const std::string spaces(width - std::min(width, text.size()), ' ');
    const bool is_left = width_ < 0 || flags_.find('-') != std::string::npos;
    out_.append(is_left ? text : spaces).append(is_left ? spaces : text);
  }

  void note(std::string_view what) { out_.append("<").append(what) += '>'; }

  std::span<const trace::Field> fields_;
  ByteView record_;
  CodeNames names_;
  std::string out_;
  std::string flags_;
  int width_ = 0;
  int precision_ = -1;
};

}  // namespace

std::string format_message(std::span<const trace::FormatPart> format, std::span<const trace::Field> fields,
                           ByteView record, CodeNames names) {
  return MessageWriter(fields, record, names).write(format);
}

}  // namespace weft::outputs

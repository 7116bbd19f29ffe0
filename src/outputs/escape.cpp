#include "outputs/escape.h"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <cstdint>
#include <cwchar>
#include <iterator>

namespace weft::outputs {
namespace {

struct Character {
  uint32_t code = 0;
  size_t size = 1;  // if it is not valid, the bytes that one U+FFFD stands for
  bool is_valid = false;
};

// The ranges are those of Unicode's table of well-formed byte sequences.
Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  uint32_t code = lead & (0x7fU >> size);
  for (size_t index = 1; index < size; index++, lowest = 0x80, highest = 0xbf) {
    const uint8_t byte = index < text.size() ? static_cast<uint8_t>(text[index]) : 0;
    if (byte < lowest || byte > highest) return {.size = index};
    code = code << 6 | (byte & 0x3fU);
  }
  return {code, size, true};
}

// Beside C0 and C1: line and paragraph separators, and the overrides and isolates of writing direction.
bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Copies what is harmless, and calls `escape(character, its_bytes)` for the rest.
void append_escaped(std::string& out, std::string_view text, char quote, auto escape) {
  const auto is_plain = [quote](char byte) {
    return byte >= ' ' && byte < 0x7f && byte != quote && (quote == 0 || byte != '\\');
  };
  while (true) {
    const auto plain = static_cast<size_t>(std::ranges::find_if_not(text, is_plain) - text.begin());
    out.append(text, 0, plain);
    text.remove_prefix(plain);
    if (text.empty()) return;
    const Character character = first_character(text);
    const std::string_view bytes = text.substr(0, character.size);
    text.remove_prefix(character.size);
    if (!character.is_valid || is_control(character.code)) {
      escape(character, bytes);
      continue;
    }
    if (character.size == 1) out += '\\';
    out += bytes;
  }
}

void append_with_c_escapes(std::string& out, std::string_view text, char quote) {
  append_escaped(out, text, quote, [&](Character, std::string_view bytes) {
    for (const char byte : bytes) {
      if (byte >= '\a' && byte <= '\r') {
        out += {'\\', "abtnvfr"[byte - '\a']};
      } else {
        fmt::format_to(std::back_inserter(out), "\\{:03o}", static_cast<uint8_t>(byte));
      }
    }
  });
}

// wcwidth needs a UTF-8 locale, whatever the user's is.
size_t columns_of(uint32_t code) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (code < 0x300 || utf8 == nullptr) return 1;
  const locale_t previous = uselocale(utf8);
  const int columns = wcwidth(static_cast<wchar_t>(code));
  uselocale(previous);
  return columns < 0 ? 1 : static_cast<size_t>(columns);
}

}  // namespace

std::string escape_for_terminal(std::string_view text) {
  std::string escaped;
  append_with_c_escapes(escaped, text, 0);
  return escaped;
}

void append_quoted(std::string& out, std::string_view text, char quote) {
  out += quote;
  append_with_c_escapes(out, text, quote);
  out += quote;
}

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  append_escaped(out, text, '"', [&](Character character, std::string_view) {
    if (!character.is_valid) {
      out += "\\ufffd";
    } else if (character.code == '\n') {
      out += "\\n";
    } else if (character.code == '\t') {
      out += "\\t";
    } else {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", character.code);
    }
  });
  out += '"';
}

size_t display_width(std::string_view escaped) {
  size_t width = 0;
  while (!escaped.empty()) {
    const Character character = first_character(escaped);
    width += columns_of(character.code);
    escaped.remove_prefix(character.size);
  }
  return width;
}

}  // namespace weft::outputs

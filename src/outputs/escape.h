// Keeps text from users, programs and files from being anything but text.
#pragma once

#include <string>
#include <string_view>

namespace weft::outputs {

// Control characters, those that reorder text, and bytes that are not UTF-8 become C escapes.
std::string escape_for_terminal(std::string_view text);
// The same between `quote`s, with backslashes and that quote escaped too.
void append_quoted(std::string& out, std::string_view text, char quote = '"');

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view text);

// How many columns of a terminal escaped text takes.
size_t display_width(std::string_view escaped);

}  // namespace weft::outputs

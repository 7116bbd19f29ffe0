// What debug information leaves unsaid, because the source language implies it.
#pragma once

#include <cstdint>
#include <optional>

namespace weft::symbols {

struct Language {
  int64_t first_index = 0;
  bool is_column_major = false;

  friend bool operator==(const Language&, const Language&) = default;
};

// Each takes the value of DW_AT_language.
std::optional<Language> language_numbered(uint64_t number);
bool is_c_language(uint64_t number);
// C, C++ and Objective-C, for which the ABI says how each type is passed.
bool is_c_family(uint64_t number);

}  // namespace weft::symbols

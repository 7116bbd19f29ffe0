#include "symbols/dwarf/language.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <initializer_list>

namespace weft::symbols {
namespace {

// Registered after DWARF 5, so an older libdw does not know them.
constexpr uint64_t kLanguageZig = 0x27;
constexpr uint64_t kLanguageCpp17 = 0x2a;
constexpr uint64_t kLanguageCpp20 = 0x2b;
constexpr uint64_t kLanguageC17 = 0x2c;
constexpr uint64_t kLanguageFortran18 = 0x2d;
constexpr uint64_t kLanguageAda2005 = 0x2e;
constexpr uint64_t kLanguageAda2012 = 0x2f;
constexpr uint64_t kLanguageCpp23 = 0x3a;
constexpr uint64_t kLanguageC23 = 0x3e;

bool is_among(uint64_t number, std::initializer_list<uint64_t> numbers) {
  return std::ranges::count(numbers, number) != 0;
}

}  // namespace

bool is_c_language(uint64_t number) {
  return is_among(number, {DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, kLanguageC17, kLanguageC23});
}

bool is_c_family(uint64_t number) {
  return is_c_language(number) ||
         is_among(number, {DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11,
                           DW_LANG_C_plus_plus_14, kLanguageCpp17, kLanguageCpp20, kLanguageCpp23,
                           DW_LANG_ObjC, DW_LANG_ObjC_plus_plus});
}

std::optional<Language> language_numbered(uint64_t number) {
  if (is_c_family(number) || number == kLanguageZig) return Language{};
  if (is_among(number, {DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03,
                        DW_LANG_Fortran08, kLanguageFortran18})) {
    return Language{.first_index = 1, .is_column_major = true};
  }
  if (is_among(number, {kLanguageAda2005, kLanguageAda2012})) return Language{.first_index = 1};
  Dwarf_Sword first_index = 0;
  if (dwarf_default_lower_bound(static_cast<int>(number), &first_index) != 0) return std::nullopt;
  return Language{.first_index = first_index};
}

}  // namespace weft::symbols

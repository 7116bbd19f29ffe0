// From the names that linkers see to the names that people type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::symbols {

// What the compiler's suffix says about a function symbol.
enum class SymbolRole : uint8_t {
  function,
  clone,       // takes its arguments as the compiler chose
  split_part,  // called in the middle of a call to its function
  cold_part,   // jumped to
};

SymbolRole role_of(std::string_view symbol);
std::string_view without_compiler_suffix(std::string_view symbol);
// The symbol of the function that jumps to a cold part.
std::string_view without_cold_suffix(std::string_view symbol);
// It runs another variant of the destructor, and then frees the object.
bool is_deleting_destructor(std::string_view symbol);
// The name under which GCC describes all variants of a destructor at once.
bool is_unified_destructor(std::string_view symbol);
// A constructor or a destructor has variants, whose symbols differ in one digit. A lower one may call a
// higher.
bool is_outer_variant(std::string_view outer, std::string_view inner);
// Takes a source_name().
bool is_thunk(std::string_view name);

// Qualified and demangled, without parameters, ABI tags, Rust's hash or the compiler's suffix.
std::string source_name(std::string_view symbol);

// Splits at each `::` that is outside brackets.
std::vector<std::string_view> name_components(std::string_view name);

// Whether a name ends in a list of parameters, and perhaps the qualifiers of a method.
bool ends_with_parameters(std::string_view name);

class NamePattern {
 public:
  NamePattern(std::string_view pattern, bool literal);

  [[nodiscard]] bool has_wildcards() const { return has_wildcards_; }
  // A quick test on a mangled or an unqualified name, which saves demangling nearly all of them.
  [[nodiscard]] bool may_match(std::string_view raw_name) const;
  // The pattern may leave out template arguments and, unless it starts with `::`, outer scopes.
  [[nodiscard]] bool matches(std::string_view name) const;
  // A pattern that ends in a list of parameters is a whole name as c++filt prints it, and matches only so.
  [[nodiscard]] bool has_signature() const { return !signature_.empty(); }
  [[nodiscard]] bool is_signature_of(std::string_view symbol) const;

 private:
  [[nodiscard]] bool matches_whole(std::string_view name) const;
  [[nodiscard]] bool matches_whole_or_tail(std::string_view name) const;

  std::string pattern_;
  std::string identifier_;  // every match holds it; may be empty
  std::string signature_;   // without blanks
  size_t component_count_ = 1;
  bool has_wildcards_ = false;
  bool is_anchored_ = false;
};

}  // namespace weft::symbols
